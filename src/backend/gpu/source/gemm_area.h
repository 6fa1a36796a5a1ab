// How a GEMM's block is divided. It takes BLOCK_ROWS rows and BLOCK_TOKENS tokens. Its threads are SLICES slices, which
// split K: they take turns of 64 columns, each with shared memory of its own. A subgroup holds ROW_TILES x TOKEN_TILES
// tiles of sums; in a gated matmul, the odd row tiles are the gate's.
#pragma once

#include "matmul.h"

struct Gemm {
  int first_y;
  Matmul matmul;
  Packed x;
  bool ragged;  // many of a block's tokens may be missing
  int experts;
};

// A stage is the block's rows and then its tokens, STAGED_ROW bytes each. A token is fetched in TOKEN_PIECES.
#define SLICE_BYTES ((BLOCK_ROWS + BLOCK_TOKENS) * STAGED_ROW)
#define SLICE_THREADS (THREADS / SLICES)
#define SLICE_SUBGROUPS (SLICE_THREADS / LANES)
#define UNITS_EACH ((2 * BLOCK_ROWS + SLICE_THREADS - 1) / SLICE_THREADS)
#define PIECES_EACH ((TOKEN_PIECES * BLOCK_TOKENS + SLICE_THREADS - 1) / SLICE_THREADS)
#define ROW_GROUPS (BLOCK_ROWS / (ROW_TILES * TILE))
#define TOKEN_GROUPS (BLOCK_TOKENS / (TOKEN_TILES * TILE))

struct Sums {
  SumTile tiles[TOKEN_TILES][ROW_TILES];
};

// Where a block is, and what its thread fetches.
struct Area {
  int expert;
  Address place;
  int first_row;
  int first_token;
  int tokens;  // from the first to the end of the step, or of the expert's list
  int sources[PIECES_EACH];
  int first_units[UNITS_EACH];
  Unit units[UNITS_EACH];
};

FN int slice_index() { return SLICES > 1 ? thread_index() / SLICE_THREADS : 0; }
// Of a slice's things, the i-th that falls to this thread.
FN int own_item(int i) { return i * SLICE_THREADS + thread_index() % SLICE_THREADS; }

// Token tiles are dealt round-robin to the subgroups, so that a short list leaves them equal work.
FN int token_place(int tile) { return (tile * TOKEN_GROUPS + subgroup_index() % SLICE_SUBGROUPS / ROW_GROUPS) * TILE; }
FN int row_place(int tile) { return (subgroup_index() % ROW_GROUPS * ROW_TILES + tile) * TILE; }

// Whether the tile of this place is multiplied.
FN bool has_tokens(Gemm job, Area area, int place) { return !job.ragged || place / TILE * TILE < area.tokens; }
FN bool past_end(Weights w, int column) { return w.columns % (64 * SLICES) != 0 && column >= w.columns; }
FN bool is_staged_unit(int item) { return 2 * BLOCK_ROWS >= SLICE_THREADS || item < 2 * BLOCK_ROWS; }

// The token, or for experts the entry, at a place in the area.
FN int entry_at(Matmul p, Area area, int place) {
  int index = area.first_token + min(place, area.tokens - 1);
  return p.listed ? int(load_word(p.lists + Address((area.expert * p.capacity + 1 + index) * 4))) : index;
}

FN int matrix_row(Matmul p, int first_row, int staged) {
  return min(first_row + (p.gated ? staged / (2 * TILE) * TILE + staged % TILE : staged), p.weights.rows - 1);
}

FN Address staged_matrix(Matmul p, Area area, int staged) {
  return matrix_at(p, p.gated && staged / TILE % 2 == 1, area.place);
}

FN void fetch_weights(Matmul p, INOUT(Area) area, int column) {
  if (!quantised(p.weights)) return;
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i) {
    if (!is_staged_unit(own_item(i))) continue;
    int unit = area.first_units[i] + column / 32;
    if (past_end(p.weights, column + thread_index() % 2 * 32)) unit = 0;
    area.units[i] = load_unit(p.weights, staged_matrix(p, area, own_item(i) / 2), unit);
  }
}
