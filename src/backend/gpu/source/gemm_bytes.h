// A GEMM in bytes, on NVIDIA's int8 tensor cores. A staged row is two units of signed bytes, and then their factors:
// the scales and mins of weights, or the scale and sums of a token. Each group's product is exact, and is then scaled
// and added in floats.
#pragma once

#include "gemm_area.h"

// Only groups of 16 with mins need all four of a unit's factors.
FN int staged_factor_bytes(Weights w) { return w.group == 16 && w.has_min ? 16 : 8; }

FN Words centred(Words bytes, int zero) {
  FOR_UNROLLED (int i = 0; i < 4 && zero != 0; ++i)
    bytes[i] = ((bytes[i] | 0x80808080u) - zero * 0x01010101u) ^ (~bytes[i] & 0x80808080u);
  return bytes;
}

FN void stage_weights(Matmul p, const Area& area, int column, int stage) {
  const Weights w = p.weights;
  const int unit = thread_index() % 2;
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i) {
    if (!is_staged_unit(own_item(i))) continue;
    const int row = stage + own_item(i) / 2 * STAGED_ROW;
    store_shared_words(row + unit * 32, centred(unit_bytes(w, area.units[i], false), w.zero));
    store_shared_words(row + unit * 32 + 16, centred(unit_bytes(w, area.units[i], true), w.zero));
    const Words factors = as_words(unit_factors(w, area.units[i]));
    const int at = row + 64 + unit * staged_factor_bytes(w);
    if (staged_factor_bytes(w) == 16) store_shared_words(at, factors);
    if (staged_factor_bytes(w) == 8) store_shared_pair(at, Pair(factors[0], factors[w.group == 32 ? 2 : 1]));
  }
}

// As unit_factors gave them.
FN Quad staged_factors(Weights w, int at) {
  if (staged_factor_bytes(w) == 16) return shared_quad(at);
  const Pair two = shared_pair(at);
  return as_quad(w.group == 32 ? Words(two[0], two[0], two[1], two[1]) : Words(two[0], two[1], 0u, 0u));
}

// Past the last column it stages scales of zero, so there the weights may be any numbers.
FN void stage_inputs(Gemm job, const Area& area, int column, int stage) {
  const Weights w = job.matmul.weights;
  const int unit = thread_index() % 2;
  const int own = column + unit * 32;
  const int skipped = batch_index(job.matmul) * w.columns;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
    if (own_item(i) >= 2 * BLOCK_TOKENS || !has_tokens(job, area, own_item(i) / 2)) continue;
    const int row = stage + (BLOCK_ROWS + own_item(i) / 2) * STAGED_ROW;
    const Address x = job.x.rows + uint(area.sources[i] * job.x.row_bytes);
    FOR_UNROLLED (int h = 0; h < 2; ++h) {
      const int at = row + unit * 32 + h * 16;
      if (past_end(w, own)) store_shared_words(at, Words(0u));
      if (!past_end(w, own)) copy_to_shared(at, x + uint(skipped + own) / 2 + h * (job.x.width / 2));
    }
    if (unit != 0) continue;
    const Address facts = x + uint(skipped + column) / 4 + job.x.width;
    if (!past_end(w, column + 32)) copy_to_shared(row + 64, facts);
    if (past_end(w, column + 32)) {
      const Pair first = past_end(w, column) ? Pair(0u) : load_pair(facts);
      store_shared_words(row + 64, Words(first[0], first[1], 0u, 0u));
    }
  }
}

// Sixteen tokens of one unit. Index h is for token lane / 4 + 8h.
struct Inputs {
  Words bytes;
  float scale[2];
  float sums[2][2];  // [h][group]
};

FN Inputs load_inputs(Weights w, int bytes_at, int facts_at) {
  Inputs x{load_matrices(bytes_at)};
  FOR_UNROLLED (int h = 0; h < 2; ++h) {
    const Pair facts = shared_pair(facts_at + 8 * h * STAGED_ROW);
    x.scale[h] = bits_float(facts[0]);
    x.sums[h][0] = w.group == 32 ? low_half(facts[1]) + high_half(facts[1]) : low_half(facts[1]);
    x.sums[h][1] = high_half(facts[1]);
  }
  return x;
}

// Eight rows, of which a lane has the factors of two. A scale has few enough bits for its product with kBias to be
// exact, so one multiply-add both converts a sum and scales it. With two groups, the first's is rounded by less than 1,
// which is far less than the activations' rounding.
FN void add_unit(Weights w, Quad& sums, const Inputs& x, Pair bytes, const Quad (&factors)[2]) {
  Quad terms;
  FOR_UNROLLED (int i = 0; i < 4; ++i)
    terms[i] = (factors[i % 2][0] + (w.group == 16 ? factors[i % 2][1] : -0.0f)) * -kBias;
  FOR_UNROLLED (int group = 0; group < 32 / w.group; ++group) {
    Words products(kBiasBits);
    if (w.group == 32) mma_signed_bytes(products, x.bytes, bytes[0], bytes[1]);
    if (w.group == 16) mma_16_bytes(products, x.bytes[2 * group], x.bytes[2 * group + 1], bytes[group]);
    FOR_UNROLLED (int i = 0; i < 4; ++i)
      terms[i] = fused_multiply_add(bits_float(products[i]), factors[i % 2][group], terms[i]);
  }
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    FOR_UNROLLED (int group = 0; group < 32 / w.group && w.has_min; ++group)
      terms[i] -= factors[i % 2][2 + group] * x.sums[i / 2][group];
    sums[i] += terms[i] * x.scale[i / 2];
  }
}

// The token tiles [first, first + kTiles).
template <int kTiles>
FN void multiply_token_tiles(Weights w, Sums& sums, int stage, int first) {
  const int tokens = stage + (BLOCK_ROWS + token_place(first)) * STAGED_ROW;
  const int rows = stage + row_place(0) * STAGED_ROW;
  FOR_ROLLED (int unit = 0; unit < 2; ++unit) {
    // Places in the first tiles. The others are at constant offsets, which cost no register.
    const int lane = lane_index();
    const int inputs_at = tokens + lane % 16 * STAGED_ROW + lane / 16 * 16 + unit * 32;
    const int facts_at = tokens + lane / 4 * STAGED_ROW + 64 + unit * 8;
    const int weights_at = rows + (lane % 8 + lane / 16 * 8) * STAGED_ROW + lane / 8 % 2 * 16 + unit * 32;
    const int factors_at = rows + lane % 4 * 2 * STAGED_ROW + 64 + unit * staged_factor_bytes(w);
    Inputs inputs[kTiles];
    FOR_UNROLLED (int t = 0; t < kTiles; ++t) {
      const int offset = t * TOKEN_GROUPS * TILE * STAGED_ROW;
      inputs[t] = load_inputs(w, inputs_at + offset, facts_at + offset);
    }
    FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r) {
      const Words bytes = load_matrices(weights_at + r * TILE * STAGED_ROW);
      FOR_UNROLLED (int n = 0; n < 2; ++n) {
        const int own = factors_at + (r * TILE + 8 * n) * STAGED_ROW;
        const Quad factors[2] = {staged_factors(w, own), staged_factors(w, own + STAGED_ROW)};
        FOR_UNROLLED (int t = 0; t < kTiles; ++t)
          add_unit(w, sums.tiles[first + t][r].columns[n], inputs[t], Pair(bytes[2 * n], bytes[2 * n + 1]), factors);
      }
    }
  }
}

FN void multiply_stage(Gemm job, const Area& area, Sums& sums, int stage) {
  if (!job.ragged) return multiply_token_tiles<TOKEN_TILES>(job.matmul.weights, sums, stage, 0);
  FOR_UNROLLED (int t = 0; t < TOKEN_TILES; ++t) {
    if (has_tokens(job, area, token_place(t))) multiply_token_tiles<1>(job.matmul.weights, sums, stage, t);
  }
}

#include "gemm.h"
