// Quantised dot products, which ggml calls vec_dot: weights' integer codes by 8-bit activations. They are exact, and
// use the cheapest instructions that the codes' range allows.
#pragma once

#include "maths.h"

namespace hone::simd {

// Sums (code - zero) * x over kSteps steps of four. A sum starts from the activations' seed, which holds the
// whole of -zero * x, so the codes stay unsigned and the correction costs no instruction. Arm multiplies
// signed codes instead, and needs no seed.
template <CodeRange kRange, int kSteps>
struct Dot {
  static constexpr int kMagnitude = max(kRange.zero, kRange.top - kRange.zero);
  // Without a byte dot product, small codes are summed in a lane's two 16-bit halves and widened once.
  static constexpr bool kNarrow = !kArm && !kHasByteDot && kMagnitude * 127 * 2 * kSteps < 0x8000;
  // Large codes would saturate, so they become magnitudes, and their signs go to the activations.
  static constexpr bool kSigned = !kArm && !kHasByteDot && kRange.top > 128;
  static constexpr bool kSeeded = !kArm && kRange.zero != 0 && !kSigned;
  static_assert(!kSigned || kRange.zero == 128);

  static int seed(const i8* x) {
    if constexpr (!kSeeded) return 0;
    const auto wide = convert<Vector<i16, 4 * kSteps>>(load<Vector<i8, 4 * kSteps>>(x));
    const Vector<i16, 2 * kSteps> pairs = wide.even + wide.odd;
    if constexpr (!kNarrow) return -kRange.zero * __builtin_reduce_add(pairs);
    const auto low = static_cast<u16>(-kRange.zero * __builtin_reduce_add(pairs.even));
    const auto high = static_cast<u16>(-kRange.zero * __builtin_reduce_add(pairs.odd));
    return static_cast<int>(low | u32{high} << 16);
  }

  HONE_INLINE static Ints start(const void* seed) { return kSeeded ? Ints(load<int>(seed)) : Ints(0); }

  HONE_INLINE static Ints add(Ints sum, Ints codes, Ints x) {
    if constexpr (kNarrow) {
      return pinned(as<Ints>(as<Halves>(sum) + as<Halves>(multiply_bytes(codes, x))));
    } else if constexpr (kSigned) {
      const Ints values = codes ^ static_cast<int>(0x80808080);
      return pinned(dot_bytes(sum, as<Ints>(__builtin_elementwise_abs(as<Bytes>(values))), apply_signs(x, values)));
    } else {
      return kHasByteDot ? dot_bytes(sum, codes, x) : pinned(dot_bytes(sum, codes, x));
    }
  }

  // A small integer in the form that `times` takes.
  HONE_INLINE static Ints factor(Ints value) { return kNarrow ? (value & 0xffff) | value << 16 : value; }
  HONE_INLINE static Ints times(Ints sum, Ints factor) { return kNarrow ? multiply_halves(sum, factor) : sum * factor; }
};

// A block of activations quantised to 8 bits, like ggml's Q8_0, Q8_1 and Q8_K.
template <InputFormat kFormat>
struct InputBlock {
  static constexpr int kGroups = kFormat.block / kFormat.group;

  i8 values[kFormat.block];
  union {
    int seeds[kGroups];
    i16 sums[2 * kGroups];      // for weights with mins; each four groups are in the order 0 2 1 3
    i8 sum_digits[2][kGroups];  // instead, on Arm, if there are several: a sum is 128 * [0] + [1]
  };
  float scale;

  void fill(const float* x) {
    static_assert(sizeof(InputBlock) == kFormat.block_bytes());
    scale = round_to_bytes<kFormat.block, 127>(x, values);
    for (int g = 0; g < kGroups; ++g) {
      const i8* group = values + g * kFormat.group;
      if constexpr (kFormat.codes.top != 0) {
        seeds[g] = Dot<kFormat.codes, kFormat.group / 4>::seed(group);
      } else {
        set_sum(g, __builtin_reduce_add(convert<Vector<i16, kFormat.group>>(load<Vector<i8, kFormat.group>>(group))));
      }
    }
  }

  HONE_INLINE void set_sum(int g, i16 sum) {
    if constexpr (kArm && kGroups > 1) {
      sum_digits[0][g] = static_cast<i8>(sum >> 7);
      sum_digits[1][g] = static_cast<i8>(sum & 127);
    } else {
      sums[(g & ~3) | (g & 1) << 1 | (g >> 1 & 1)] = sum;
    }
  }
};

template <InputFormat kFormat, int kWidth>
void quantize_row(const float* x, void* out) {
  if constexpr (kFormat.element == Element::bf16_pairs) {
    for (int i = 0; i < kWidth; i += kLanes) store(static_cast<u16*>(out) + i, to_bf16(load<Floats>(x + i)));
  } else {
    auto* blocks = static_cast<InputBlock<kFormat>*>(out);
    FOR_ROLLED (int b = 0; b < kWidth / kFormat.block; ++b) blocks[b].fill(x + b * kFormat.block);
  }
}

}  // namespace hone::simd
