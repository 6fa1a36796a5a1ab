// Mamba-2's scan. The columns of a head's recurrent state are independent, so a team of eight lanes keeps one in its
// registers for the whole chunk, STATE_QUADS quads to a lane. Each token's inputs are loaded while the last is worked
// on.
#pragma once

#include "packed.h"
#include "tables.h"

struct Mamba2 {
  int heads;
  int head_size;
  int groups;
  int state_size;
  Packed xbc;
  Packed steps;
  Address decay_rates;
  Address step_biases;
  Address skips;
  Packed result;
  Address sequences;
  uint state_at;  // [column][STATE_QUADS * 32]
};

// Of each 32 elements of B and C, a lane has the quad at 4 * (its number).
struct ScanInputs {
  Quad b[STATE_QUADS];
  Quad c[STATE_QUADS];
  float x;
  float logit;  // of the step
};

FN ScanInputs fetch_scan_inputs(Mamba2 job, int row, int column) {
  int head = column / job.head_size;
  int b_at = job.heads * job.head_size + head / (job.heads / job.groups) * job.state_size;
  ScanInputs inputs;
  inputs.x = get_one(job.xbc, row, column);
  inputs.logit = get_one(job.steps, row, head);
  FOR_UNROLLED (int q = 0; q < STATE_QUADS; ++q) {
    int i = (q * 8 + thread_index() % 8) * 4;
    inputs.b[q] = i < job.state_size ? get_quad(job.xbc, row, b_at + i) : Quad(0.0f);
    inputs.c[q] = i < job.state_size ? get_quad(job.xbc, row, b_at + job.groups * job.state_size + i) : Quad(0.0f);
  }
  return inputs;
}

FN void mamba2(Mamba2 job, int block) {
  SequenceRecord sequence = load_sequence(job.sequences, block_y());
  int wanted = (block * THREADS + thread_index()) / 8;
  int column = min(wanted, job.heads * job.head_size - 1);
  Address head = Address(column / job.head_size * 4);
  Address stored =
      sequence.state + Address(job.state_at) + Address(column * STATE_QUADS * 128 + thread_index() % 8 * 16);
  Quad state[STATE_QUADS];
  FOR_UNROLLED (int q = 0; q < STATE_QUADS; ++q)
    state[q] = wanted == column ? load_quad(stored + Address(q * 128)) : Quad(0.0f);
  float rate = load_float(job.decay_rates + head);
  float bias = load_float(job.step_biases + head);
  float skip = load_float(job.skips + head);
  await_inputs();

  ScanInputs next = fetch_scan_inputs(job, sequence.row, column);
  for (int token = 0; token < sequence.tokens; ++token) {
    ScanInputs inputs = next;
    if (token + 1 < sequence.tokens) next = fetch_scan_inputs(job, sequence.row + token + 1, column);
    float stride = softplus(inputs.logit + bias);
    float decay = exp(rate * stride);
    float sum = 0.0f;
    FOR_UNROLLED (int q = 0; q < STATE_QUADS; ++q) {
      state[q] = state[q] * decay + inputs.b[q] * (stride * inputs.x);
      sum += dot(state[q], inputs.c[q]);
    }
    sum = team_sum(sum, 8) + skip * inputs.x;
    if (wanted == column && thread_index() % 8 == 0) put_one(job.result, sequence.row + token, column, sum);
    FOR_UNROLLED (int q = 0; q < STATE_QUADS; ++q) {
      if (wanted == column && token + 1 == sequence.certain) store_quad(stored + Address(q * 128), state[q]);
    }
  }
}
