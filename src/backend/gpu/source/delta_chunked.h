// Gated DeltaNet for prompts, 16 tokens at a time on the matrix unit. A block takes BLOCK_COLUMNS columns of one head's
// recurrent state S. With the chunk's keys K and queries Q as rows:
//
//   1. The matrix unit multiplies [K; Q] by S, and by K.
//   2. A thread for each column solves for the tokens' updates U, one token after another, and gives the outputs.
//   3. The matrix unit multiplies K's transpose by U, which is added to S.
//
// S stays in the registers, as floats. Only the matrix unit's operands are rounded to halves.
#pragma once

#include "delta_inputs.h"

#define CHUNK 16  // THREADS is eight times that
#define KEYS (32 * KEY_QUADS)
#define SUBGROUPS (THREADS / LANES)

// A strip is TILE columns of S by 32 keys. Subgroups take turns at them.
#define STRIPS (BLOCK_COLUMNS / TILE * KEY_QUADS)
#define STRIPS_EACH ((STRIPS + SUBGROUPS - 1) / SUBGROUPS)
#define STRIP_QUADS (8 * TILE / LANES)

// Shared memory. Rows are padded, which keeps them in different banks. The first three are one matrix, so that the
// products' left side is [K; Q], and their right side [S; K].
#define KEYS_ROW (2 * KEYS + 16)
#define STATE_AT 0
#define KEYS_AT (BLOCK_COLUMNS * KEYS_ROW)
#define QUERIES_AT (KEYS_AT + CHUNK * KEYS_ROW)
#define TOKENS_ROW (2 * CHUNK)
#define TRANSPOSED_AT (QUERIES_AT + CHUNK * KEYS_ROW)
#define UPDATES_AT (TRANSPOSED_AT + KEYS * TOKENS_ROW)
#define VALUES_AT (UPDATES_AT + BLOCK_COLUMNS * TOKENS_ROW)
#define GATES_AT (VALUES_AT + CHUNK * BLOCK_COLUMNS * 4)
#define PRODUCTS_ROW (4 * (BLOCK_COLUMNS + CHUNK) + 16)
#define PRODUCTS_AT (GATES_AT + CHUNK * 8 + 16)  // or a strip for each subgroup
#define STRIP_ROW 144
#define DECAY_AT (PRODUCTS_AT - 16)

struct State {
  Quad quads[STRIPS_EACH][STRIP_QUADS];
};

FN int own_strip(int s) { return s * SUBGROUPS + subgroup_index(); }
FN int strip_column(int s, int q) { return own_strip(s) / KEY_QUADS * TILE + (q * LANES + lane_index()) / 8; }
FN int strip_key(int s) { return own_strip(s) % KEY_QUADS * 32 + lane_index() % 8 * 4; }

// `stored` is the block's first column. Only `columns` of them exist.
FN void move_state(INOUT(State) state, Address stored, int columns, bool storing) {
  FOR_UNROLLED (int i = 0; i < STRIPS_EACH * STRIP_QUADS; ++i) {
    int s = i / STRIP_QUADS;
    int column = strip_column(s, i % STRIP_QUADS);
    if (own_strip(s) >= STRIPS || column >= columns) continue;
    Address at = stored + Address((column * KEYS + strip_key(s)) * 4);
    if (storing) store_quad(at, state.quads[s][i % STRIP_QUADS]);
    if (!storing) state.quads[s][i % STRIP_QUADS] = load_quad(at);
  }
}

// A token that is not there changes nothing.
FN void stage_chunk(INOUT(State) state, INOUT(TokenInputs) inputs, int count) {
  int token = thread_index() / 8;
  int member = thread_index() % 8;
  FOR_UNROLLED (int i = 0; i < STRIPS_EACH * STRIP_QUADS; ++i) {
    int s = i / STRIP_QUADS;
    if (own_strip(s) >= STRIPS) continue;
    store_shared_pair(STATE_AT + strip_column(s, i % STRIP_QUADS) * KEYS_ROW + 2 * strip_key(s),
                      quad_halves(state.quads[s][i % STRIP_QUADS]));
  }
  FOR_UNROLLED (int q = 0; q < KEY_QUADS; ++q) {
    int at = token * KEYS_ROW + (q * 8 + member) * 8;
    store_shared_pair(KEYS_AT + at, quad_halves(inputs.key[q]));
    store_shared_pair(QUERIES_AT + at, quad_halves(inputs.query[q]));
  }
  FOR_UNROLLED (int v = 0; v < VALUE_QUADS; ++v) {
    int column = (v * 8 + member) * 4;
    if (column < BLOCK_COLUMNS) store_shared_quad(VALUES_AT + (token * BLOCK_COLUMNS + column) * 4, inputs.values[v]);
  }
  if (member != 0) return;
  store_shared_pair(GATES_AT + token * 8, token < count ? Pair(float_bits(inputs.decay), float_bits(inputs.beta))
                                                        : Pair(float_bits(1.0f), 0u));
}

FN void multiply_keys() {
  int across = (BLOCK_COLUMNS + CHUNK) / TILE;
  for (int tile = subgroup_index(); tile < 2 * CHUNK / TILE * across; tile += SUBGROUPS) {
    SumTile sum = zero_tile();
    FOR_DEPTH (int k = 0; k < 2 * KEYS; k += 2 * TILE) {
      multiply_tiles(sum, load_left(KEYS_AT + tile / across * TILE * KEYS_ROW + k, KEYS_ROW),
                     load_right(STATE_AT + tile % across * TILE * KEYS_ROW + k, KEYS_ROW));
    }
    store_shared_tile(PRODUCTS_AT + tile / across * TILE * PRODUCTS_ROW + tile % across * TILE * 4, PRODUCTS_ROW, sum);
  }
}

// Two tokens by two keys at a time. The last threads start, since the first have the columns to solve.
FN void transpose_keys() {
  for (int i = THREADS - 1 - thread_index(); i < CHUNK * KEYS / 4; i += THREADS) {
    int token = i % (CHUNK / 2) * 2;
    int key = i / (CHUNK / 2) * 2;
    uint first = shared_word(KEYS_AT + token * KEYS_ROW + 2 * key);
    uint second = shared_word(KEYS_AT + (token + 1) * KEYS_ROW + 2 * key);
    store_shared_word(TRANSPOSED_AT + key * TOKENS_ROW + 2 * token, first & 0xffffu | second << 16);
    store_shared_word(TRANSPOSED_AT + (key + 1) * TOKENS_ROW + 2 * token, first >> 16 | second & 0xffff0000u);
  }
}

// The updates so far, each decayed up to the latest token.
struct Updates {
  Quad quads[CHUNK / 4];
};

// What this row of [K; Q] reads in the column, of S and of the updates before token `end`.
FN float read_column(int row, int column, float decay, INOUT(Updates) updates, int end) {
  int at = PRODUCTS_AT + row * PRODUCTS_ROW;
  float sum = decay * shared_float(at + 4 * column);
  FOR_UNROLLED (int q = 0; q < CHUNK / 4; ++q) {
    if (4 * q < end) sum += dot(shared_quad(at + 4 * BLOCK_COLUMNS + 16 * q), updates.quads[q]);
  }
  return sum;
}

FN void solve_column(Delta job, int first_row, int count, int channel, bool exists) {
  int column = thread_index();
  Updates updates = {};
  float decay = 1.0f;
  FOR_UNROLLED (int t = 0; t < CHUNK; ++t) {
    Pair gates = shared_pair(GATES_AT + t * 8);
    decay *= bits_float(gates[0]);
    FOR_UNROLLED (int q = 0; q < CHUNK / 4; ++q) {
      if (4 * q < t) updates.quads[q] = updates.quads[q] * bits_float(gates[0]);
    }
    float value = shared_float(VALUES_AT + (t * BLOCK_COLUMNS + column) * 4);
    updates.quads[t / 4][t % 4] = bits_float(gates[1]) * (value - read_column(t, column, decay, updates, t));
    float result = read_column(CHUNK + t, column, decay, updates, t + 1);
    if (exists && t < count) put_one(job.result, first_row + t, channel, result);
  }
  FOR_UNROLLED (int q = 0; q < CHUNK / 4; ++q)
    store_shared_pair(UPDATES_AT + column * TOKENS_ROW + 8 * q, quad_halves(updates.quads[q]));
  if (column == 0) store_shared_float(DECAY_AT, decay);
}

FN void update_state(INOUT(State) state) {
  int at = PRODUCTS_AT + subgroup_index() * TILE * STRIP_ROW;
  float decay = shared_float(DECAY_AT);
  FOR_UNROLLED (int s = 0; s < STRIPS_EACH; ++s) {
    if (own_strip(s) >= STRIPS) continue;
    int updates = UPDATES_AT + own_strip(s) / KEY_QUADS * TILE * TOKENS_ROW;
    int keys = TRANSPOSED_AT + own_strip(s) % KEY_QUADS * 32 * TOKENS_ROW;
    FOR_UNROLLED (int first = 0; first < 32; first += TILE) {
      SumTile sum = zero_tile();
      FOR_UNROLLED (int k = 0; k < TOKENS_ROW; k += 2 * TILE)
        multiply_tiles(sum, load_left(updates + k, TOKENS_ROW), load_right(keys + first * TOKENS_ROW + k, TOKENS_ROW));
      store_shared_tile(at + 4 * first, STRIP_ROW, sum);
    }
    sync_lanes();
    FOR_UNROLLED (int q = 0; q < STRIP_QUADS; ++q) {
      int own = q * LANES + lane_index();
      state.quads[s][q] = state.quads[s][q] * decay + shared_quad(at + own / 8 * STRIP_ROW + own % 8 * 16);
    }
    sync_lanes();
  }
}

// A chunk ends where the drafts begin, since the state is stored there.
FN int chunk_tokens(SequenceRecord sequence, int first) {
  return min(CHUNK, (first < sequence.certain ? sequence.certain : sequence.tokens) - first);
}

FN TokenInputs fetch_chunk(Delta job, SequenceRecord sequence, int first, int head, int first_column) {
  return fetch_inputs(job, sequence.row + min(first + thread_index() / 8, sequence.tokens - 1), head, first_column);
}

FN void delta(Delta job, int block) {
  SequenceRecord sequence = load_sequence(job.sequences, block_y());
  int head = block / ceil_div(job.value_size, BLOCK_COLUMNS);
  int first_column = block % ceil_div(job.value_size, BLOCK_COLUMNS) * BLOCK_COLUMNS;
  int channel = head * job.value_size + first_column;
  int columns = job.value_size - first_column;
  Address stored = sequence.state + Address(job.state_at) + Address(channel * KEYS * 4);
  State state = {};
  move_state(state, stored, columns, false);
  await_inputs();

  TokenInputs inputs = fetch_chunk(job, sequence, 0, head, first_column);
  FOR_ROLLED (int first = 0; first < sequence.tokens; first += chunk_tokens(sequence, first)) {
    int count = chunk_tokens(sequence, first);
    finish_inputs(job, head, inputs);
    stage_chunk(state, inputs, count);
    inputs = fetch_chunk(job, sequence, first + count, head, first_column);
    barrier();
    multiply_keys();
    barrier();
    transpose_keys();
    if (thread_index() < BLOCK_COLUMNS)
      solve_column(job, sequence.row + first, count, channel + thread_index(), thread_index() < columns);
    barrier();
    update_state(state);
    if (first + count == sequence.certain) move_state(state, stored, columns, true);
  }
}
