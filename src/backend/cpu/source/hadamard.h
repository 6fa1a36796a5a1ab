// The fast Walsh-Hadamard transform.
#pragma once

#include "maths.h"

namespace hone::simd {

// Multiplies by a Hadamard matrix, which is sqrt(kSize) times a rotation and its own transpose.
template <int kSize>
HONE_INLINE void hadamard(float* x) {
  Floats v[kSize / kLanes];
  FOR_UNROLLED (int i = 0; i < kSize / kLanes; ++i) {
    v[i] = load<Floats>(x + i * kLanes);
    FOR_UNROLLED (int level = 0; level < __builtin_ctz(kLanes); ++level) {
      const int span = 1 << level;
      Floats partners;
      FOR_UNROLLED (int lane = 0; lane < kLanes; ++lane) partners[lane] = v[i][lane ^ span];
      v[i] = partners + ((lane_indices() & span) != 0 ? -v[i] : v[i]);
    }
  }
  FOR_UNROLLED (int level = 0; level < __builtin_ctz(kSize / kLanes); ++level) {
    const int span = 1 << level;
    FOR_UNROLLED (int i = 0; i < kSize / kLanes; ++i) {
      if ((i & span) != 0) continue;
      const Floats sum = v[i] + v[i + span];
      v[i + span] = v[i] - v[i + span];
      v[i] = sum;
    }
  }
  __builtin_memcpy(x, v, sizeof v);
}

// op::Hadamard. A piece is one row, and the weight is its factors.
template <int kWidth, int kSize>
struct Hadamard {
  static constexpr int kPart = min(kSize, 8 * kLanes);  // that fits the registers

  static void run(const NodeArguments& call, int first, int last) {
    for (int r = first; r < last; ++r) {
      const float* x = call.inputs[0].at(r);
      FOR_ROLLED (int start = 0; start < kWidth; start += kSize) {
        float* y = call.output.at(r) + start;
        for (int i = 0; i < kSize; i += kLanes)
          store(y + i, load<Floats>(x + start + i) * load<Floats>(call.weights[0] + start + i));
        FOR_ROLLED (int i = 0; i < kSize; i += kPart) hadamard<kPart>(y + i);
        for (int span = kPart; span < kSize; span *= 2) {
          for (int i = 0; i < kSize; i = (i + kLanes + span) & ~span) {
            const auto a = load<Floats>(y + i);
            const auto b = load<Floats>(y + i + span);
            store(y + i, a + b);
            store(y + i + span, a - b);
          }
        }
      }
    }
  }
};

}  // namespace hone::simd
