// GEMM: matmuls for a chunk of tokens, as in prefill, on the matrix unit. A block takes BLOCK_ROWS rows and
// BLOCK_TOKENS tokens. At each stride of 64 columns it dequantises its weights to halves in shared memory, once for all
// those tokens. A subgroup holds ROW_TILES x TOKEN_TILES tiles of sums; in a gated matmul, the odd row tiles are the
// gate's.
#pragma once

#include "matmul.h"

struct Gemm {
  int first_y;
  Matmul matmul;
  Address x;  // halves
  bool half_result;
  Address choices;
  Address lists;
  int capacity;  // of a list
  int turns;     // blocks between which an expert's tokens are divided
};

#define STAGED_ROW 144  // bytes: 64 halves, and padding that keeps rows in different banks
#define STAGE_BYTES ((BLOCK_ROWS + BLOCK_TOKENS) * STAGED_ROW)
#define UNITS_EACH (2 * BLOCK_ROWS / THREADS)
#define PIECES_EACH (8 * BLOCK_TOKENS / THREADS)
#define ROW_GROUPS (BLOCK_ROWS / (ROW_TILES * TILE))
#define TOKEN_GROUPS (BLOCK_TOKENS / (TOKEN_TILES * TILE))

struct Sums {
  SumTile tiles[TOKEN_TILES][ROW_TILES];
};

// Where a block is, and what its thread fetches.
struct Area {
  int expert;
  int first_row;
  int first_token;
  int tokens;  // from the first to the end of the step, or of the expert's list
  int sources[PIECES_EACH];
  Unit units[UNITS_EACH];
};

// The token, or for experts the choice, at a place in the area.
FN int entry_at(Gemm job, Area area, int place) {
  int index = area.first_token + min(place, area.tokens - 1);
  if (job.matmul.routing == DENSE) return index;
  return int(load_word(job.lists + Address((area.expert * job.capacity + 1 + index) * 4)));
}

FN int matrix_row(Matmul p, int first_row, int staged) {
  return min(first_row + (p.gated ? staged / (2 * TILE) * TILE + staged % TILE : staged), p.weights.rows - 1);
}

FN Address staged_matrix(Matmul p, int expert, int staged) {
  return expert_matrix(p, p.gated && staged / TILE % 2 == 1, expert);
}

FN bool past_end(Weights w, int column) { return w.columns % 64 != 0 && column >= w.columns; }

FN void fetch_weights(Matmul p, INOUT(Area) area, int column) {
  if (!quantised(p.weights)) return;
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i) {
    int staged = (i * THREADS + thread_index()) / 2;
    int unit = min(column / 32 + thread_index() % 2, row_units(p.weights) - 1);
    area.units[i] = load_unit(p.weights, staged_matrix(p, area.expert, staged),
                              matrix_row(p, area.first_row, staged) * row_units(p.weights) + unit);
  }
}

FN Words join(Pair a, Pair b) { return Words(a[0], a[1], b[0], b[1]); }

// Eight floats of a matrix as halves.
FN Words float_halves(Weights w, Address matrix, int row, int column) {
  int unit = row * row_units(w) + column / unit_weights(w);
  Words stored = load_unit(w, matrix, unit).first;
  if (w.bits == 32)
    return join(quad_halves(as_quad(stored)), quad_halves(as_quad(load_unit(w, matrix, unit + 1).first)));
  if (!w.bf16) return stored;
  return join(quad_halves(sixteen_bit_quad(w, stored[0], stored[1])),
              quad_halves(sixteen_bit_quad(w, stored[2], stored[3])));
}

FN void store_shared_scaled(int at, Words bytes, int zero, float scale, float offset) {
  store_shared_words(at, join(scale_bytes(bytes[0], zero, scale, offset), scale_bytes(bytes[1], zero, scale, offset)));
  store_shared_words(at + 16,
                     join(scale_bytes(bytes[2], zero, scale, offset), scale_bytes(bytes[3], zero, scale, offset)));
}

FN void stage_weights(Matmul p, Area area, int column, int stage) {
  Weights w = p.weights;
  if (!quantised(w)) {
    FOR_UNROLLED (int i = 0; i < 4 * UNITS_EACH; ++i) {
      int staged = (i * THREADS + thread_index()) / 8;
      int own = column + thread_index() % 8 * 8;
      Words halves = Words(0u);
      if (!past_end(w, own)) {
        halves = float_halves(w, staged_matrix(p, area.expert, staged), matrix_row(p, area.first_row, staged), own);
      }
      store_shared_words(stage + staged * STAGED_ROW + thread_index() % 8 * 16, halves);
    }
    return;
  }
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i) {
    Quad factors = unit_factors(w, area.units[i]);
    int at = stage + (i * THREADS + thread_index()) / 2 * STAGED_ROW + thread_index() % 2 * 64;
    store_shared_scaled(at, unit_bytes(w, area.units[i], false), w.zero, factors[0], factors[2]);
    store_shared_scaled(at + 32, unit_bytes(w, area.units[i], true), w.zero, factors[1], factors[3]);
  }
}

// Past the last column it stages zeros, so there the weights may be any numbers.
FN void stage_inputs(Gemm job, Area area, int column, int stage) {
  Weights w = job.matmul.weights;
  int own = column + thread_index() % 8 * 8;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
    int at = stage + (BLOCK_ROWS + (i * THREADS + thread_index()) / 8) * STAGED_ROW + thread_index() % 8 * 16;
    if (past_end(w, own)) store_shared_words(at, Words(0u));
    if (!past_end(w, own)) copy_to_shared(at, job.x + Address(uint(area.sources[i] * w.columns + own) * 2u));
  }
}

// Token tiles are dealt round-robin to the subgroups, so that a short list leaves them equal work.
FN int token_place(int tile) { return (tile * TOKEN_GROUPS + subgroup_index() / ROW_GROUPS) * TILE; }
FN int row_place(int tile) { return (subgroup_index() % ROW_GROUPS * ROW_TILES + tile) * TILE; }

FN void multiply_stage(INOUT(Sums) sums, int stage, int tokens) {
  FOR_DEPTH (int k = 0; k < 128; k += 2 * TILE) {
    RightTile weights[ROW_TILES];
    FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r)
      weights[r] = load_right(stage + row_place(r) * STAGED_ROW + k, STAGED_ROW);
    FOR_UNROLLED (int t = 0; t < TOKEN_TILES; ++t) {
      if (token_place(t) >= tokens) continue;
      LeftTile inputs = load_left(stage + (BLOCK_ROWS + token_place(t)) * STAGED_ROW + k, STAGED_ROW);
      FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r) multiply_tiles(sums.tiles[t][r], inputs, weights[r]);
    }
  }
}

#define SUMS_ROW (8 * TILE + 16)  // bytes: two tiles side by side

// From a subgroup's two tiles in shared memory, at `at`.
FN void store_sums(Gemm job, Area area, int at, int token_tile, int row_tile) {
  Matmul p = job.matmul;
  int quads = p.gated ? TILE / 4 : TILE / 2;
  for (int i = lane_index(); i < TILE * quads; i += LANES) {
    int place = token_place(token_tile) + i / quads;
    int row = area.first_row + row_place(row_tile) / (p.gated ? 2 : 1) + i % quads * 4;
    if (place >= area.tokens || row >= p.weights.rows) continue;
    int entry = entry_at(job, area, place);
    int own = at + i / quads * SUMS_ROW + i % quads * 16;
    Quad values = finish(p, load_epilogue(p, entry, area.expert, row, true), shared_quad(own),
                         p.gated ? shared_quad(own + 4 * TILE) : Quad(0.0f));
    if (p.routing == SCATTER) values = values * load_float(job.choices + Address(entry * 8 + 4));
    if (job.half_result) store_pair(p.result + Address(uint(entry * p.weights.rows + row) * 2u), quad_halves(values));
    if (!job.half_result) store_quad(float_at(p.result, p.weights.rows, entry, row), values);
  }
}

FN void multiply_area(Gemm job, Area area) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
    area.sources[i] = entry_at(job, area, (i * THREADS + thread_index()) / 8) / (p.routing == GATHER ? p.used : 1);
  }
  Sums sums;
  FOR_UNROLLED (int i = 0; i < TOKEN_TILES * ROW_TILES; ++i) sums.tiles[i / ROW_TILES][i % ROW_TILES] = zero_tile();

  fetch_weights(p, area, 0);
  stage_inputs(job, area, 0, 0);
  FOR_ROLLED (int column = 0; column < p.weights.columns; column += 64) {
    int stage = column / 64 % STAGES * STAGE_BYTES;
    bool more = column + 64 < p.weights.columns;
    stage_weights(p, area, column, stage);
    if (more) fetch_weights(p, area, column + 64);
    await_copies();
    barrier();
    if (STAGES == 2 && more) stage_inputs(job, area, column + 64, STAGE_BYTES - stage);
    multiply_stage(sums, stage, p.routing == DENSE ? 0x7fffffff : area.tokens);
    if (STAGES == 1 || !more) barrier();
    if (STAGES == 1 && more) stage_inputs(job, area, column + 64, 0);
  }

  int at = subgroup_index() * TILE * SUMS_ROW;
  FOR_UNROLLED (int t = 0; t < TOKEN_TILES; ++t) {
    if (token_place(t) >= area.tokens) continue;
    FOR_UNROLLED (int r = 0; r < ROW_TILES; r += 2) {
      store_shared_tile(at, SUMS_ROW, sums.tiles[t][r]);
      store_shared_tile(at + 4 * TILE, SUMS_ROW, sums.tiles[t][r + 1]);
      sync_lanes();
      store_sums(job, area, at, t, r);
      sync_lanes();
    }
  }
}

FN void gemm(Gemm job, int block) {
  Matmul p = job.matmul;
  await_inputs();
  Area area = {};
  area.first_row = block * (p.gated ? BLOCK_ROWS / 2 : BLOCK_ROWS);
  if (p.routing == DENSE) {
    area.first_token = (job.first_y + block_y()) * BLOCK_TOKENS;
    area.tokens = p.tokens - area.first_token;
    multiply_area(job, area);
    return;
  }
  area.expert = block_y();
  int listed = int(load_word(job.lists + Address(area.expert * job.capacity * 4)));
  FOR_ROLLED (int first = block_z() * BLOCK_TOKENS; first < listed; first += job.turns * BLOCK_TOKENS) {
    area.first_token = first;
    area.tokens = listed - first;
    multiply_area(job, area);
    barrier();
  }
}
