// QuantisedTile for Arm, whose instructions multiply signed bytes by signed bytes. It takes eight columns at a time.
// Integer sums are exact and floats are added in one order, so neither the tile nor the weights' form changes a bit.
#pragma once

#include "matmul_weights_arm.h"

namespace hone::simd {

template <MatmulShape S, int kTokens, int kUnroll>
struct ArmTile;

// A stripe's unpacked copy. Only Arm's tile gains from one, since only there does unpacking compete with multiplying.
template <MatmulShape S>
struct StagedStripe {
  static constexpr bool kUsable = false;
};

#ifdef __aarch64__

template <MatmulShape S>
  requires(S.signed_codes)
struct StagedStripe<S> {
  static constexpr int kBlocks = S.columns / S.block;
  // It is on the stack, and its sums by parts are exact only in integers.
  static constexpr bool kUsable = sizeof(StagedBlock<S>) * kBlocks <= 512 * 1024 && !S.float_scales;

  [[gnu::noinline]] void fill(const char* stripe) {
    FOR_ROLLED (int b = 0; b < kBlocks; ++b) blocks[b].fill({stripe, b});
  }

  StagedBlock<S> blocks[kUsable ? kBlocks : 0];
};

template <MatmulShape S, int kTokens, int kUnroll>
struct ArmTile {
  using Results = Floats[kTokens][S.panels];

  // `stripe` is packed weights, or a StagedStripe.
  template <class Stripe>
  HONE_INLINE static void multiply(const Stripe* stripe, const char* const* rows, Prefetcher& ahead, Results& results) {
    Inputs inputs;
    FOR_UNROLLED (int set = 0; set < kSets; ++set) {
      inputs[set][0] = reinterpret_cast<const Input*>(rows[set * kSide]);
      inputs[set][1] = reinterpret_cast<const Input*>(rows[min(set * kSide + kSide, kTokens) - 1]);
    }
    Floats sums[kSets][kVectors] = {};
#pragma clang loop unroll_count(kUnits == 1 ? kUnroll : 1)
    for (int b = 0; b < S.columns / S.block; ++b) {
      const auto& block = block_of(stripe, b);
      Sums running = {};
      Sums totals = {};
#pragma clang loop unroll_count(kUnroll)
      for (int unit = 0; unit < kUnits; ++unit) {
        ahead.consume<S.block_bytes() / kUnits>();
        add_unit(block, unit, inputs, running, totals);
      }
      // A long block leaves no registers for the float sums, so they wait in memory.
      if constexpr (kUnits > 1 && kTokens > 1) asm volatile("" : "+m"(sums));
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) add_block(block, p, inputs, totals, sums);
      FOR_UNROLLED (auto& set : inputs) ++set[0], ++set[1];
    }
    FOR_UNROLLED (int t = 0; t < kTokens; ++t) {
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
        const Floats* panel = sums[t / kSide] + p * kSide;
        results[t][p] = S.paired ? transposed(panel[0], panel[kSide - 1], t % 2) : panel[0];
      }
    }
  }

 private:
  static constexpr int kSide = PackedBlock<S>::kSide;
  static constexpr int kVectors = PackedBlock<S>::kVectors;
  static constexpr int kUnits = PackedBlock<S>::kUnits;
  static constexpr int kSets = (kTokens + kSide - 1) / kSide;  // of tokens that lie in the same vectors
  // A lone token would waste half of a matrix instruction. Dot products leave each of its sums in two lanes.
  static constexpr bool kHalved = S.paired && kTokens == 1;
  static constexpr int kStart = kUnits == 1 ? __builtin_bit_cast(int, kFloatStart) : 0;

  using Input = InputBlock<S.input()>;
  using Inputs = const Input* [kSets][2];  // an odd token out is its own partner
  using Sums = Ints[kSets][kVectors];

  HONE_INLINE static PackedBlock<S> block_of(const char* stripe, int b) { return {stripe, b}; }
  HONE_INLINE static const StagedBlock<S>& block_of(const StagedStripe<S>* stripe, int b) { return stripe->blocks[b]; }

  HONE_INLINE static Floats by_token(float first, float second) {
    if constexpr (!S.paired) return first;
    Vector<float, 2> both{first, second};
    asm("" : "+w"(both));  // or it would be built lane by lane
    return both.xyxy;
  }

  // Eight bytes of each of a set's tokens.
  HONE_INLINE static Ints operand(const i8* first, const i8* second) {
    using Half = Vector<int, 2>;
    if constexpr (S.paired) return __builtin_shufflevector(load<Half>(first), load<Half>(second), 0, 1, 2, 3);
    return __builtin_shufflevector(load<Half>(first), Half{}, 0, 1, -1, -1);
  }

  template <int kHalves>
  HONE_INLINE static void load_operands(const Inputs& inputs, int column, Ints (&x)[kHalves][kSets]) {
    FOR_UNROLLED (int set = 0; set < kSets; ++set) {
      const i8* first = inputs[set][0]->values + column;
      const i8* second = inputs[set][1]->values + column;
      if constexpr (kHalves == 1) {
        x[0][set] = operand(first, second);
      } else {
        x[0][set] = __builtin_shufflevector(load<Ints>(first), load<Ints>(second), 0, 1, 4, 5);
        x[1][set] = __builtin_shufflevector(load<Ints>(first), load<Ints>(second), 2, 3, 6, 7);
        asm volatile("" : "+w"(x[0][set]), "+w"(x[1][set]));
      }
    }
  }

  // Adds the first or the second step of eight columns to a panel's sums. The instructions stay in the order
  // written, which is one that fits the registers.
  HONE_INLINE static void add_step(Ints* panel, Ints codes, Ints x, int step) {
    Ints& sum = panel[step % kSide];
#ifdef __ARM_FEATURE_MATMUL_INT8
    if constexpr (S.paired) {
      sum = kHalved ? dot_bytes(sum, codes, x) : multiply_matrices(sum, codes, x);
      return;
    }
#endif
#if HONE_BYTE_DOT
    if (step == 0) asm volatile("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(codes), "w"(x));
    if (step == 1) asm volatile("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(sum) : "w"(codes), "w"(x));
#else
    sum = dot_bytes(sum, codes, Ints(x[step]));
    asm volatile("" : "+w"(sum));
#endif
  }

  HONE_INLINE static void start(Sums& sums) {
    FOR_UNROLLED (int i = 0; i < kSets * kVectors; ++i) {
      Ints& sum = sums[i / kVectors][i % kVectors] = 0;
      if constexpr (kUnits == 1) asm volatile("fmov %0.4s, #24.0" : "=w"(sum));  // kFloatStart, with no register for it
    }
  }

  template <class Block>
  HONE_INLINE static void add_unit(const Block& block, int unit, const Inputs& inputs, Sums& sums, Sums& totals) {
    typename Block::Codes source{block, unit};
    // With no masks to hold, there are registers for two operands from each load.
    constexpr int kHalves = S.paired && Block::kStaged && S.group == 32 ? 2 : 1;
    Ints x[kHalves][kSets];
    FOR_UNROLLED (int first = 0; first < 32; first += S.group) {
      if (!Block::kStaged || kUnits == 1) start(sums);
      FOR_UNROLLED (int column = first; column < first + S.group; column += 8) {
        const int half = column / 8 % kHalves;
        if (half == 0) load_operands(inputs, unit * 32 + column, x);
        FOR_UNROLLED (int i = 0; i < 2 * S.panels; ++i) {
          const Ints codes = source.next(column / 4 + i % 2, i / 2);
          FOR_UNROLLED (int set = 0; set < kSets; ++set) {
            add_step(sums[set] + i / 2 * kSide, codes, x[half][set], i % 2);
          }
        }
      }
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        const Ints scale = kUnits > 1 ? block.scale((unit * 32 + first) / S.group, v) : Ints(1);
        FOR_UNROLLED (int set = 0; set < kSets; ++set) {
          Ints& total = totals[set][v];
          if constexpr (!S.float_scales) total += sums[set][v] * scale;
          if constexpr (S.float_scales)
            total = as<Ints>(fma(to_floats(sums[set][v]), from_e4m3(as<Words>(scale)), as<Floats>(total)));
        }
      }
    }
  }

  HONE_INLINE static Floats to_floats(Ints sum) {
    if constexpr (kHalved) sum += sum.yxwz - kStart;
    return kUnits == 1 ? as<Floats>(sum) - kFloatStart : convert<Floats>(sum);
  }

  template <class Block>
  HONE_INLINE static void add_block(const Block& block, int p, const Inputs& inputs, const Sums& totals,
                                    Floats (&sums)[kSets][kVectors]) {
    Floats d[kSide];
    Floats minus_dmin[kSide];
    FOR_UNROLLED (int side = 0; side < kSide; ++side) {
      d[side] = block.d(p * kSide + side);
      if constexpr (S.has_min) minus_dmin[side] = block.minus_dmin(p * kSide + side);
    }
    FOR_UNROLLED (int set = 0; set < kSets; ++set) {
      const Floats scale = by_token(inputs[set][0]->scale, inputs[set][1]->scale);
      Floats mins[kSide];
      if constexpr (S.has_min) weigh_mins(block, p, inputs[set], mins);
      FOR_UNROLLED (int side = 0; side < kSide; ++side) {
        const int v = p * kSide + side;
        Floats value = d[side] * (S.float_scales ? as<Floats>(totals[set][v]) : to_floats(totals[set][v]));
        if constexpr (S.has_min) value = fma(minus_dmin[side], mins[side], value);
        sums[set][v] = fma(value, scale, sums[set][v]);
      }
    }
  }

  // The sum over a block's groups of min * (the group's activations), by the same instructions as the codes.
  template <class Block>
  HONE_INLINE static void weigh_mins(const Block& block, int p, const Input* const* set, Floats (&mins)[kSide]) {
    if constexpr (kUnits == 1) {
      FOR_UNROLLED (Floats& each : mins) each = by_token(set[0]->sums[0], set[1]->sums[0]);
    } else {
      Ints sums[kSide] = {};
      FOR_UNROLLED (int digit = 0; digit < 2; ++digit) {
        FOR_UNROLLED (Ints& sum : sums) sum <<= 7;
        FOR_UNROLLED (int first = 0; first < S.groups(); first += 8) {
          const Ints x = operand(set[0]->sum_digits[digit] + first, set[1]->sum_digits[digit] + first);
          FOR_UNROLLED (int step = 0; step < 2; ++step) add_step(sums, block.mins(first / 4 + step, p), x, step);
        }
      }
      FOR_UNROLLED (int side = 0; side < kSide; ++side) mins[side] = to_floats(sums[side]);
    }
  }
};

#endif

}  // namespace hone::simd
