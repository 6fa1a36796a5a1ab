// What the two kernels of Gated DeltaNet have in common: the job, and reading a token's inputs.
#pragma once

#include "packed.h"
#include "tables.h"

struct Delta {
  int key_heads;
  int value_heads;
  int key_size;
  int value_size;
  bool tiled;
  Packed qkv;
  Packed a;
  Packed b;
  Address decay_rates;
  Address decay_biases;
  Packed result;
  Address sequences;
  uint state_at;  // [value head][column][KEY_QUADS * 32]
};

#define VALUE_QUADS ((BLOCK_COLUMNS + 31) / 32)

// A team of eight lanes reads a token. Of each 32 elements, a lane has the quad at 4 * (its number).
struct TokenInputs {
  Quad key[KEY_QUADS];
  Quad query[KEY_QUADS];
  Quad values[VALUE_QUADS];  // of the block's columns
  float decay;
  float beta;
};

// Only starts the loads. `finish_inputs` waits for them.
FN TokenInputs fetch_inputs(Delta job, int row, int head, int first_column) {
  int member = thread_index() % 8;
  int keys = job.key_heads * job.key_size;
  int key_head = job.tiled ? head % job.key_heads : head / (job.value_heads / job.key_heads);
  TokenInputs inputs;
  inputs.decay = get_one(job.a, row, head);
  inputs.beta = get_one(job.b, row, head);
  FOR_UNROLLED (int v = 0; v < VALUE_QUADS; ++v) {
    int column = min(first_column + (v * 8 + member) * 4, job.value_size - 4);
    inputs.values[v] = get_quad(job.qkv, row, 2 * keys + head * job.value_size + column);
  }
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    int i = (q * 8 + member) * 4;
    inputs.query[q] = i < job.key_size ? get_quad(job.qkv, row, key_head * job.key_size + i) : Quad(0.0f);
    inputs.key[q] = i < job.key_size ? get_quad(job.qkv, row, keys + key_head * job.key_size + i) : Quad(0.0f);
  }
  return inputs;
}

// Scales the key and the query, and turns the gates' logits into factors. Returns key . query.
FN float finish_inputs(Delta job, int head, INOUT(TokenInputs) inputs) {
  float rate = load_float(job.decay_rates + Address(head * 4));
  float bias = load_float(job.decay_biases + Address(head * 4));
  sync_lanes();  // so that all the loads are started first
  Quad sums = Quad(0.0f);
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    Quad key = inputs.key[q];
    Quad query = inputs.query[q];
    sums = sums + Quad(dot(query, query), dot(key, key), dot(key, query), 0.0f);
  }
  float query_scale = 1.0f / sqrt((team_sum(sums[0], 8) + 1e-6f) * float(job.key_size));
  float key_scale = 1.0f / sqrt(team_sum(sums[1], 8) + 1e-6f);
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    inputs.key[q] = inputs.key[q] * key_scale;
    inputs.query[q] = inputs.query[q] * query_scale;
  }
  inputs.decay = exp(rate * softplus(inputs.decay + bias));
  inputs.beta = sigmoid(inputs.beta);
  return team_sum(sums[2], 8) * query_scale * key_scale;
}
