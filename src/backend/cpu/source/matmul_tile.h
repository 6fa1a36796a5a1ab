// The micro-kernel of every matmul: one stripe of packed weights against a few tokens. Each result is
// summed along its row in one order, so the tile's size changes no bit of it.
#pragma once

#include "dot.h"

namespace hone::simd {

// Reads fields out of their planes (see plane_words), a step after another. kLow bits come from wider planes.
// Each field ends up in a byte, kLift bits above its bottom.
template <int kBits, int kWordBytes, int kLift = 0, int kLow = 0>
class Unpacker {
 public:
  HONE_INLINE Ints next(const char* words, int step) {
    const int used = step * kWidth % 8;
    if (used == 0) word_ = as<Fields>(load_in_order(words + plane_word(kBits, kWidth, step) * kWordBytes));
    const Fields fields = (used >= kPlace ? word_ >> Shifted(used - kPlace) : word_ << Shifted(kPlace - used)) & kMask;
    return as<Ints>(fields) | narrower_.next(words, step);
  }

 private:
  static constexpr int kWidth = 1 << (31 - __builtin_clz(kBits - kLow));
  static constexpr int kPlace = kLift + kLow;
  static constexpr auto kMask = static_cast<Shifted>(0x01010101U * (((1U << kWidth) - 1) << kPlace));
  using Fields = Vector<Shifted, sizeof(Words) / sizeof(Shifted)>;

  Fields word_;
  Unpacker<kBits, kWordBytes, kLift, kLow + kWidth> narrower_;
};

template <int kBits, int kWordBytes, int kLift>
class Unpacker<kBits, kWordBytes, kLift, kBits> {
 public:
  HONE_INLINE Ints next(const char* /*words*/, int /*step*/) { return 0; }
};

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
            sums[t][p] = add(sums[t][p], column, load<float>(inputs[t] + (first + i) * sizeof(float)));
          }
        }
      }
    }
    __builtin_memcpy_inline(results, sums, sizeof sums);
  }

  HONE_INLINE static Floats add(Floats sum, Floats column, Floats x) {
#ifdef __AVX512BF16__
    if constexpr (S.element == Element::bf16_pairs) return dot_bf16(sum, column, x);
#endif
    return fma(column, x, sum);
  }

  HONE_INLINE static Floats widen(const char* column) {
    if constexpr (S.element == Element::f16) return load_f16(column);
    if constexpr (S.element == Element::bf16) return load_bf16(column);
    return load<Floats>(column);
  }
};

// Steps in one Dot. Unseeded sums may be cut in two, if that lets them stay in 16 bits.
template <MatmulShape S>
constexpr int kDotSteps = S.has_min && !kHasByteDot && S.code_bits == 5 ? 4 : S.group / 4;
template <MatmulShape S>
using DotOf = Dot<S.codes, kDotSteps<S>>;

// What comes before a block's codes, unpacked.
template <MatmulShape S>
struct Header {
    Ints scales[S.groups()][S.panels];
    Ints min_pairs[(S.groups() + 1) / 2][S.panels];  // in 16-bit halves, ordered as InputBlock::sums
    Floats d[S.panels];
    Floats dmin[S.panels];

    Header() = default;
    HONE_INLINE explicit Header(const char* block) {
      Unpacker<S.factor_bits, S.word_bytes()> unpackers[S.panels];
      FOR_UNROLLED (int step = 0; step < S.factor_steps(); ++step) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
          const auto four = as<Words>(unpackers[p].next(block + p * sizeof(Ints), step));
          FOR_UNROLLED (int i = 0; i < 4; ++i) {
            const int index = 4 * step + i;
            if (index < S.groups()) {
              scales[index][p] = DotOf<S>::factor(as<Ints>(four >> 8 * i & 0xff) - S.scale_zero);
            } else if (i < 2) {
              min_pairs[(4 * step - S.groups()) / 2 + i][p] = as<Ints>(four >> 8 * i & 0x00ff00ff);
            }
          }
        }
      }
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
        if constexpr (S.block == 32) scales[0][p] = DotOf<S>::factor(1);
        d[p] = (S.d_is_bf16 ? load_bf16 : load_f16)(block + S.d_at() + p * kLanes * 2) * S.unit;
        if constexpr (S.has_min) dmin[p] = load_f16(block + S.dmin_at() + p * kLanes * 2);
      }
    }
  };

// Gives one panel's codes of a unit of 32 columns as bytes, a step after another.
template <MatmulShape S>
class CodeReader {
 public:
  HONE_INLINE Ints next(const char* block, int unit, int p, int step) {
    const Ints codes = unpacker_.next(block + S.codes_at(unit) + p * sizeof(Ints), step);
    if constexpr (S.has_levels) return look_up(S.levels, codes);
    return codes;
  }

 private:
  Unpacker<S.code_bits, S.word_bytes()> unpacker_;
};

// A stripe's unpacked copy, which many tiles then read.
template <MatmulShape S>
struct StagedStripe {
  static constexpr bool kUsable = false;
};

constexpr int kMostStagedBytes = 512 * 1024;  // it is on the stack

template <MatmulShape S>
  requires(S.element == Element::quantised && !S.signed_codes)
struct StagedStripe<S> {
  struct Block {
    Header<S> header;
    Ints codes[S.block / 32][8][S.panels];  // [unit][step]
  };
  static constexpr int kBlocks = S.columns / S.block;
  static constexpr bool kUsable = sizeof(Block) * kBlocks <= kMostStagedBytes;

  [[gnu::noinline]] void fill(const char* packed) {
    FOR_ROLLED (Block& block : blocks) {
      block.header = Header<S>(packed);
      FOR_ROLLED (int unit = 0; unit < S.block / 32; ++unit) {
        CodeReader<S> readers[S.panels];
        FOR_UNROLLED (int step = 0; step < 8; ++step) {
          FOR_UNROLLED (int p = 0; p < S.panels; ++p) block.codes[unit][step][p] = readers[p].next(packed, unit, p, step);
        }
      }
      packed += S.block_bytes();
    }
  }

  Block blocks[kUsable ? kBlocks : 1];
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

  HONE_INLINE static Header<S> header_of(const char* stripe, int b) { return Header<S>(stripe + b * kBlockBytes); }
  HONE_INLINE static const Header<S>& header_of(const StagedStripe<S>* stripe, int b) { return stripe->blocks[b].header; }

  // `stripe` is packed weights, or a StagedStripe.
  template <class Stripe>
  static void multiply(const Stripe* stripe, const char* const* inputs, Prefetcher& ahead, Results& results) {
    Results sums = {};
#pragma clang loop unroll_count(kUnits == 1 ? kUnroll : 1)
    for (int b = 0; b < S.columns / S.block; ++b) {
      const Input* blocks[kTokens];
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) blocks[t] = reinterpret_cast<const Input*>(inputs[t]) + b;

      const Header<S>& header = header_of(stripe, b);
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

  template <class Stripe>
  HONE_INLINE static void add_unit(const Stripe* stripe, int b, int unit, const Input* const* blocks, const Header<S>& header,
                                   Totals& totals) {
    CodeReader<S> readers[S.panels];
    FOR_UNROLLED (int first = 0; first < 8; first += kRun) {
      const int group = unit * (32 / S.group) + first * 4 / S.group;
      Totals sums;
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) sums[t][p] = Sum::start(blocks[t]->seeds + group);
      }
      FOR_UNROLLED (int step = first; step < first + kRun; ++step) {
        Ints codes[S.panels];
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
          if constexpr (__is_same(Stripe, char)) {
            codes[p] = readers[p].next(stripe + b * kBlockBytes, unit, p, step);
          } else {
            codes[p] = stripe->blocks[b].codes[unit][step][p];
          }
        }
        FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
          const Ints x = load<int>(blocks[t]->values + unit * 32 + step * 4);
          FOR_UNROLLED (int p = 0; p < S.panels; ++p) sums[t][p] = Sum::add(sums[t][p], codes[p], x);
        }
      }
      FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
        FOR_UNROLLED (int p = 0; p < S.panels; ++p) totals[t][p] += Sum::times(sums[t][p], header.scales[group][p]);
      }
    }
  }

  HONE_INLINE static void add_block(const Header<S>& header, int p, const Input* const* blocks, const Totals& totals,
                                    Results& sums) {
    const Floats d = header.d[p];
    FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
      const auto total = convert<Floats>(totals[t][p]);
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
