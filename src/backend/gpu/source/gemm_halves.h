// A GEMM in halves, on any matrix unit. The block dequantises its weights in shared memory, once for all its tokens.
#pragma once

#include "gemm_area.h"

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
    FOR_UNROLLED (int i = 0; i < 8 * BLOCK_ROWS / SLICE_THREADS; ++i) {
      int staged = own_item(i) / 8;
      int own = column + thread_index() % 8 * 8;
      Words halves = Words(0u);
      if (!past_end(w, own))
        halves = float_halves(w, staged_matrix(p, area, staged), matrix_row(p, area.first_row, staged), own);
      store_shared_words(stage + staged * STAGED_ROW + thread_index() % 8 * 16, halves);
    }
    return;
  }
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i) {
    if (!is_staged_unit(own_item(i))) continue;
    Quad factors = unit_factors(w, area.units[i]);
    int at = stage + own_item(i) / 2 * STAGED_ROW + thread_index() % 2 * 64;
    store_shared_scaled(at, unit_bytes(w, area.units[i], false), w.zero, factors[0], factors[2]);
    store_shared_scaled(at + 32, unit_bytes(w, area.units[i], true), w.zero, factors[1], factors[3]);
  }
}

// Past the last column it stages zeros, so there the weights may be any numbers.
FN void stage_inputs(Gemm job, Area area, int column, int stage) {
  Weights w = job.matmul.weights;
  int own = column + thread_index() % 8 * 8;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
    if (!has_tokens(job, area, own_item(i) / 8)) continue;
    int at = stage + (BLOCK_ROWS + own_item(i) / 8) * STAGED_ROW + thread_index() % 8 * 16;
    if (past_end(w, own)) store_shared_words(at, Words(0u));
    if (!past_end(w, own))
      copy_to_shared(at, job.x.rows + Address(uint(area.sources[i] * job.x.row_bytes +
                                                   (batch_index(job.matmul) * w.columns + own) * 2)));
  }
}

FN void multiply_stage(Gemm job, Area area, INOUT(Sums) sums, int stage) {
  FOR_DEPTH (int k = 0; k < 128; k += 2 * TILE) {
    RightTile weights[ROW_TILES];
    FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r)
      weights[r] = load_right(stage + row_place(r) * STAGED_ROW + k, STAGED_ROW);
    FOR_UNROLLED (int t = 0; t < TOKEN_TILES; ++t) {
      if (!has_tokens(job, area, token_place(t))) continue;
      LeftTile inputs = load_left(stage + (BLOCK_ROWS + token_place(t)) * STAGED_ROW + k, STAGED_ROW);
      FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r) multiply_tiles(sums.tiles[t][r], inputs, weights[r]);
    }
  }
}

#include "gemm.h"
