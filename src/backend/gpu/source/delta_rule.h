// Gated DeltaNet's recurrence. The columns of a head's recurrent state are independent, so a team of eight lanes keeps
// COLUMNS of them in its registers for the whole chunk, KEY_QUADS quads of each to a lane. Inputs are staged STAGED
// tokens at a time.
#pragma once

#include "delta_inputs.h"

#define TEAMS (THREADS / 8)
#define COLUMNS (BLOCK_COLUMNS / TEAMS)
// A staged token: the key, the query, the block's values, then a quad of decay, beta and key . query.
#define QUERY_AT (KEY_QUADS * 128)
#define VALUES_AT (2 * QUERY_AT)
#define GATES_AT (VALUES_AT + BLOCK_COLUMNS * 4)
#define STAGED_BYTES (GATES_AT + 16)

// A team stages one token.
FN void stage_token(Delta job, int row, int head, int first_column, int at, bool wanted) {
  int member = thread_index() % 8;
  TokenInputs inputs = fetch_inputs(job, row, head, first_column);
  float overlap = finish_inputs(job, head, inputs);
  if (!wanted) return;
  FOR_UNROLLED (int v = 0; v < VALUE_QUADS; ++v) {
    if ((v * 8 + member) * 4 < BLOCK_COLUMNS)
      store_shared_quad(at + VALUES_AT + (v * 8 + member) * 16, inputs.values[v]);
  }
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    store_shared_quad(at + (q * 8 + member) * 16, inputs.key[q]);
    store_shared_quad(at + QUERY_AT + (q * 8 + member) * 16, inputs.query[q]);
  }
  if (member == 0) store_shared_quad(at + GATES_AT, Quad(inputs.decay, inputs.beta, overlap, 0.0f));
}

struct Columns {
  Quad quads[COLUMNS][KEY_QUADS];
};

// The output is taken from the old state, corrected, so that the two sums over it can run side by side.
FN void advance(INOUT(Columns) state, int at, Packed outputs, int row, int channel, int wanted_columns) {
  int member = thread_index() % 8;
  Quad gates = shared_quad(at + GATES_AT);
  Quad key[KEY_QUADS];
  Quad query[KEY_QUADS];
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    key[q] = shared_quad(at + (q * 8 + member) * 16);
    query[q] = shared_quad(at + QUERY_AT + (q * 8 + member) * 16);
  }
  FOR_UNROLLED (int c = 0; c < COLUMNS; ++c) {
    Quad recalled = state.quads[c][0] * key[0];
    Quad read = state.quads[c][0] * query[0];
    FOR_UNROLLED (int q = 1; q < KEY_QUADS; ++q) {
      recalled = recalled + state.quads[c][q] * key[q];
      read = read + state.quads[c][q] * query[q];
    }
    float value = shared_float(at + VALUES_AT + (thread_index() / 8 * COLUMNS + c) * 4);
    float change = gates[1] * (value - gates[0] * team_sum(dot(recalled, Quad(1.0f)), 8));
    float result = gates[0] * team_sum(dot(read, Quad(1.0f)), 8) + change * gates[2];
    FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) state.quads[c][q] = state.quads[c][q] * gates[0] + key[q] * change;
    if (member == 0 && c < wanted_columns) put_one(outputs, row, channel + c, result);
  }
}

FN void delta(Delta job, int block) {
  SequenceRecord sequence = load_sequence(job.sequences, block_y());
  int head = block / ceil_div(job.value_size, BLOCK_COLUMNS);
  int first_column = block % ceil_div(job.value_size, BLOCK_COLUMNS) * BLOCK_COLUMNS;
  int column = first_column + thread_index() / 8 * COLUMNS;
  int wanted_columns = job.value_size - column;
  int channel = head * job.value_size + min(column, job.value_size - COLUMNS);
  Address stored = sequence.state + Address(job.state_at) + Address(channel * QUERY_AT + thread_index() % 8 * 16);

  Columns state;
  FOR_UNROLLED (int i = 0; i < COLUMNS * KEY_QUADS; ++i) {
    state.quads[i / KEY_QUADS][i % KEY_QUADS] = wanted_columns > 0 ? load_quad(stored + Address(i * 128)) : Quad(0.0f);
  }
  prefetch(job.decay_rates + Address(head * 4));
  prefetch(job.decay_biases + Address(head * 4));
  await_inputs();
  for (int first = 0; first < sequence.tokens; first += STAGED) {
    int count = min(STAGED, sequence.tokens - first);
    if (first > 0) barrier();
    for (int token = subgroup_index() * (LANES / 8); token < count; token += TEAMS) {
      int own = token + lane_index() / 8;
      stage_token(job, sequence.row + first + min(own, count - 1), head, first_column, own * STAGED_BYTES, own < count);
    }
    barrier();
    for (int token = 0; token < count; ++token) {
      advance(state, token * STAGED_BYTES, job.result, sequence.row + first + token, channel, wanted_columns);
      if (first + token + 1 != sequence.certain || wanted_columns <= 0) continue;
      FOR_UNROLLED (int i = 0; i < COLUMNS * KEY_QUADS; ++i) {
        store_quad(stored + Address(i * 128), state.quads[i / KEY_QUADS][i % KEY_QUADS]);
      }
    }
  }
}
