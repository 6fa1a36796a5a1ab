// The stages of a row program. A generated function loads a row, applies some of these while it is in the
// first-level cache, and writes it in each form that its readers want.
#pragma once

#include "dot.h"

namespace hone::simd {

template <int kWidth>
class Row {
 public:
  explicit Row(const float* input) { __builtin_memcpy(x_, input, sizeof x_); }

  template <int kRun>
  void rms_norm(const float* weight, float epsilon) {
    FOR_ROLLED (float* run = x_; run < x_ + kWidth; run += kRun) {
      const float scale = 1 / __builtin_sqrtf(sum_of_squares<kRun>(run) / kRun + epsilon);
      for (int i = 0; i < kRun; ++i) run[i] = run[i] * scale * weight[i];
    }
  }

  HONE_INLINE void map(auto expression) {
    for (int i = 0; i < kWidth; i += kLanes) store(x_ + i, expression(load<Floats>(x_ + i), i));
  }

  template <int kHead, int kPairs, bool kAdjacent>
  void rope(const float* table) {
    FOR_ROLLED (float* head = x_; head < x_ + kWidth; head += kHead) {
      for (int i = 0; i < kPairs; ++i) {
        float& first = head[kAdjacent ? 2 * i : i];
        float& second = head[kAdjacent ? 2 * i + 1 : i + kPairs];
        const float cos = table[i];
        const float sin = table[kPairs + i];
        const float rotated = first * cos - second * sin;
        second = first * sin + second * cos;
        first = rotated;
      }
    }
  }

  void write(float* output) const { __builtin_memcpy(output, x_, sizeof x_); }

  template <InputFormat kFormat>
  void quantize(void* output) const {
    quantize_row<kFormat, kWidth>(x_, output);
  }

 private:
  alignas(kCacheLine) float x_[padded(kWidth)];
};

}  // namespace hone::simd
