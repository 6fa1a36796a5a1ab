// Elementary functions, to within a few units of float rounding.
#pragma once

#include "simd.h"

namespace hone::simd {

constexpr float kLog2E = 1.44269504F;

// 2^x for x <= 126, and exactly 1 at 0. Results stop at 2^-60, so that no product of them is denormal. A
// polynomial of degree 3 is within 2e-4, which is enough for a result that is then rounded to bf16.
template <int kDegree = 5>
HONE_INLINE Floats exp2(Floats x) {
  x = larger(x, Floats(-60));
  const Floats shifted = x + kRounder;
  const Floats fraction = x - (shifted - kRounder);
  Floats power;  // minimax fits on [-1/2, 1/2]
  if constexpr (kDegree == 3) {
    power = fma(fma(5.500893e-2F, fraction, 2.422110e-1F), fraction, 6.932829e-1F);
  } else {
    power = fma(1.326472e-3F, fraction, 9.671513e-3F);
    power = fma(power, fraction, 5.550733e-2F);
    power = fma(power, fraction, 2.402224e-1F);
    power = fma(power, fraction, 6.931470e-1F);
  }
  power = fma(power, fraction, 1.0F);
  return as<Floats>(as<Words>(power) + (as<Words>(shifted) << 23));
}

HONE_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exp2(-larger(x * kLog2E, Floats(-60)))); }

HONE_INLINE Floats silu(Floats x) { return x * sigmoid(x); }

// With `sigmoid` and `softplus`, the functions of graph/expr.h.
HONE_INLINE Floats square_root(Floats x) { return __builtin_elementwise_sqrt(x); }
HONE_INLINE Floats at_most(Floats x, Floats limit) { return x > limit ? limit : x; }
HONE_INLINE Floats at_least(Floats x, Floats limit) { return x < limit ? limit : x; }
HONE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return fma(a, b, c); }

// log(1 + e^x) = max(x, 0) + 2 atanh(t), where t = e / (2 + e) <= 1/3 and e = e^-|x|.
HONE_INLINE Floats softplus(Floats x) {
  const Floats e = exp2(-__builtin_elementwise_abs(x) * kLog2E);
  const Floats t = e / (2 + e);
  Floats series = 0;
  FOR_UNROLLED (int n = 15; n > 0; n -= 2) series = fma(series, t * t, 2.0F / static_cast<float>(n));
  return fma(series, t, larger(x, Floats(0)));
}

// Of an E4M3 number with no sign. Below 2^-6, where those are subnormal, the first form is too large.
HONE_INLINE Floats from_e4m3(Words bits) {
  const auto normal = as<Floats>((bits << 20) + (120 << 23));
  return at_most(normal, fma(normal, 2, -0x1p-6F));
}

// The elements from `column` on of a row in which each of these values stands kRun times.
template <int kRun>
HONE_INLINE Floats repeated(const float* values, int column) {
  if constexpr (kRun % kLanes == 0) return values[column / kRun];
  Floats x;
  FOR_UNROLLED (int lane = 0; lane < kLanes; ++lane) x[lane] = values[(column + lane) / kRun];
  return x;
}

template <int kCount>
HONE_INLINE float sum_of_squares(const float* x) {
  Floats sums = 0;
  for (int i = 0; i + kLanes <= kCount; i += kLanes) sums = fma(load<Floats>(x + i), load<Floats>(x + i), sums);
  float sum = sum_of(sums);
  for (int i = kCount / kLanes * kLanes; i < kCount; ++i) sum += x[i] * x[i];
  return sum;
}

template <int kCount>
HONE_INLINE float largest_magnitude(const float* x) {
  Floats largest = 0;
  for (int i = 0; i < kCount; i += kLanes) largest = larger(__builtin_elementwise_abs(load<Floats>(x + i)), largest);
  return largest_of(largest);
}

// Rounds to integers within [-kLimit, kLimit], and returns what one of them stands for.
template <int kCount, int kLimit>
HONE_INLINE float round_to_bytes(const float* x, i8* out) {
  const float largest = largest_magnitude<kCount>(x);
  const float inverse = largest > 1e-30F ? kLimit / largest : 0;
  for (int i = 0; i < kCount; i += kLanes) {
    store(out + i, convert<Vector<i8, kLanes>>(nearest(load<Floats>(x + i) * inverse)));
  }
  return largest / kLimit;
}

}  // namespace hone::simd
