// LayerNorm. A block takes one row, and each thread keeps QUADS quads of it in its registers.
#pragma once

#include "packed.h"

struct LayerNorm {
  int width;
  float epsilon;
  Packed x;
  Address weight;
  Address bias;
  Packed result;
};

FN void layer_norm(LayerNorm job, int block) {
  await_inputs();
  Quad x[QUADS];
  float sum = 0.0f;
  FOR_UNROLLED (int q = 0; q < QUADS; ++q) {
    int i = (q * THREADS + thread_index()) * 4;
    x[q] = i < job.width ? get_quad(job.x, block_y(), i) : Quad(0.0f);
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
    put_quad(job.result, block_y(), i, y, true);
  }
}
