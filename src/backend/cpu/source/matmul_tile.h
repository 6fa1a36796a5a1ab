// The micro-kernel of every matmul: one stripe of packed weights against a few tokens. Each result is
// summed along its row in one order, so the tile's size changes no bit of it.
#pragma once

#include "matmul_weights.h"

namespace hone::simd {

template <MatmulShape S, int kTokens, int kUnroll>
struct FloatTile {
  using Results = Floats[kTokens][S.panels];

  static void multiply(const char* weights, const char* const* inputs, Prefetcher& ahead, Results& results) {
    constexpr int kBlocks = S.columns / S.block;
    constexpr int kRun = kBlocks % (4 * kUnroll) == 0 ? 4 * kUnroll : 1;
    Results sums = {};
    FOR_ROLLED (int first = 0; first < kBlocks; first += kRun) {
      ahead.consume<kRun * S.block_bytes()>();
      FOR_UNROLLED (int i = 0; i < kRun; ++i) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
          const Floats column = widen(weights);
          weights += S.block_bytes() / S.panels;
          FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
            sums[t][p] = dot_words<S.block>(sums[t][p], column, load<float>(inputs[t] + (first + i) * sizeof(float)));
          }
        }
      }
    }
    __builtin_memcpy_inline(results, sums, sizeof sums);
  }

  HONE_INLINE static Floats widen(const char* column) {
    if constexpr (S.element == Element::f16) return load_f16(column);
    if constexpr (S.element == Element::bf16) return load_bf16(column);
    return load<Floats>(column);
  }
};

// An E4M3 number's bits, moved apart, are a half that is 256 times smaller.
template <MatmulShape S, int kTokens>
struct Fp8Tile {
  using Results = Floats[kTokens][S.panels];

  static void multiply(const char* weights, const char* const* inputs, Prefetcher& ahead, Results& results) {
    constexpr int kRun = 4;
    __builtin_memset(results, 0, sizeof results);
    FOR_ROLLED (int block = 0; block < S.columns; block += S.block) {
      Results sums = {};
      FOR_ROLLED (int first = block; first < block + S.block; first += kRun) {
        ahead.consume<kRun * S.stripe_rows()>();
        FOR_UNROLLED (int i = 0; i < kRun; ++i) {
          FOR_UNROLLED (int p = 0; p < S.panels; ++p, weights += kLanes) {
            const auto halves =
                as<Vector<u16, kLanes>>(convert<Vector<i16, kLanes>>(load<Vector<i8, kLanes>>(weights))) << 7 & 0xbfff;
            const Floats column = load_f16(&halves);
            FOR_UNROLLED (int t = 0; t < kTokens; ++t)
              sums[t][p] = fma(column, load<float>(inputs[t] + (first + i) * sizeof(float)), sums[t][p]);
          }
        }
      }
      ahead.consume<4 * S.stripe_rows()>();
      FOR_UNROLLED (int p = 0; p < S.panels; ++p, weights += sizeof(Floats)) {
        const Floats scale = load<Floats>(weights) * 256;
        FOR_UNROLLED (int t = 0; t < kTokens; ++t) results[t][p] = fma(sums[t][p], scale, results[t][p]);
      }
    }
  }
};

// Integers are summed across a whole block, and become floats once for each.
template <MatmulShape S, int kTokens, int kUnroll>
struct QuantisedTile {
  using Results = Floats[kTokens][S.panels];
  using Totals = Ints[kTokens][S.panels];
  using Input = InputBlock<S.input()>;
  using Sum = DotOf<S>;

  static constexpr int kRun = kDotSteps<S>;
  static constexpr int kUnits = S.block / 32;
  static constexpr int kBlockBytes = S.block_bytes();

  static void multiply(const auto& stripe, const char* const* inputs, Prefetcher& ahead, Results& results) {
    Results sums = {};
#pragma clang loop unroll_count(kUnits == 1 ? kUnroll : 1)
    for (int b = 0; b < S.columns / S.block; ++b) {
      const Input* blocks[kTokens];
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) blocks[t] = reinterpret_cast<const Input*>(inputs[t]) + b;

      const Header<S>& header = stripe.header(b);
      Totals totals = {};
#pragma clang loop unroll_count(kUnroll)
      for (int unit = 0; unit < kUnits; ++unit) {
        ahead.consume<kBlockBytes / kUnits>();
        add_unit(stripe, b, unit, blocks, header, totals);
      }
      // A long block leaves no registers for the float sums, so they wait in memory.
      if constexpr (kUnits > 1 && kTokens > 1) asm("" : "+m"(sums));
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) add_block(header, p, blocks, totals, sums);
    }
    __builtin_memcpy_inline(results, sums, sizeof sums);
  }

  HONE_INLINE static void add_unit(const auto& stripe, int b, int unit, const Input* const* blocks,
                                   const Header<S>& header, Totals& totals) {
    CodeReader<S> readers[S.panels];
    FOR_UNROLLED (int first = 0; first < 8; first += kRun) {
      const int group = unit * (32 / S.group) + first * 4 / S.group;
      Totals sums;
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) sums[t][p] = Sum::start(blocks[t]->seeds + group);
      }
      FOR_UNROLLED (int step = first; step < first + kRun; ++step) {
        Ints codes[S.panels];
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) codes[p] = stripe.codes(readers[p], b, unit, p, step);
        FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
          const Ints x = load<int>(blocks[t]->values + unit * 32 + step * 4);
          FOR_UNROLLED (int p = 0; p < S.panels; ++p) sums[t][p] = Sum::add(sums[t][p], codes[p], x);
        }
      }
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) totals[t][p] = header.add(totals[t][p], sums[t][p], group, p);
      }
    }
  }

  HONE_INLINE static void add_block(const Header<S>& header, int p, const Input* const* blocks, const Totals& totals,
                                    Results& sums) {
    const Floats d = header.d[p];
    FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
      const Floats total = S.float_scales ? as<Floats>(totals[t][p]) : convert<Floats>(totals[t][p]);
      if constexpr (S.has_min) {
        sums[t][p] =
            fma(fma(-header.dmin[p], weighted_mins(header, p, *blocks[t]), d * total), blocks[t]->scale, sums[t][p]);
      } else {
        sums[t][p] = fma(total, d * blocks[t]->scale, sums[t][p]);
      }
    }
  }

  // The sum over a block's groups of min * (the group's activations).
  HONE_INLINE static Floats weighted_mins(const Header<S>& header, int p, const Input& input) {
    if constexpr (kUnits == 1) return static_cast<float>(input.sums[0]);
    Ints sum = 0;
    FOR_UNROLLED (int pair = 0; pair < S.groups() / 2; ++pair) {
      sum += multiply_halves(header.min_pairs[pair][p], load<int>(input.sums + 2 * pair));
    }
    return convert<Floats>(sum);
  }
};

}  // namespace hone::simd
