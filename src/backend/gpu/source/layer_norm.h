// LayerNorm. A block takes one row, and each thread keeps QUADS quads of it in its registers.
#pragma once

#include "maths.h"

struct LayerNorm {
  int width;
  float epsilon;
  Address x;
  Address weight;
  Address bias;
  Address result;
};

FN void layer_norm(LayerNorm job, int block) {
  await_inputs();
  Quad x[QUADS];
  float sum = 0.0f;
  FOR_UNROLLED (int q = 0; q < QUADS; ++q) {
    int i = (q * THREADS + thread_index()) * 4;
    x[q] = i < job.width ? load_quad(float_at(job.x, job.width, block_y(), i)) : Quad(0.0f);
    sum += dot(x[q], Quad(1.0f));
  }
  Quad mean = Quad(team_sum(sum, THREADS) / float(job.width));
  float squares = 0.0f;
  FOR_UNROLLED (int q = 0; q < QUADS; ++q) {
    if ((q * THREADS + thread_index()) * 4 < job.width) squares += dot(x[q] - mean, x[q] - mean);
  }
  float scale = 1.0f / sqrt(team_sum(squares, THREADS) / float(job.width) + job.epsilon);
  FOR_UNROLLED (int q = 0; q < QUADS; ++q) {
    int i = (q * THREADS + thread_index()) * 4;
    if (i >= job.width) continue;
    Quad y = (x[q] - mean) * scale * load_quad(job.weight + Address(i * 4)) + load_quad(job.bias + Address(i * 4));
    store_quad(float_at(job.result, job.width, block_y(), i), y);
  }
}
