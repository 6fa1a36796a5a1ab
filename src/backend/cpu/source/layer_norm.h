// LayerNorm. A piece is one row. The weights are the operator's weight and bias.
#pragma once

#include "maths.h"

namespace hone::simd {

template <int kWidth, float kEpsilon>
struct LayerNorm {
  static void run(const NodeArguments& call, int first, int last) {
    for (int row = first; row < last; ++row) {
      const float* x = call.inputs[0].at(row);
      float* y = call.output.at(row);
      Floats sums = 0;
      for (int i = 0; i + kLanes <= kWidth; i += kLanes) sums += load<Floats>(x + i);
      float sum = sum_of(sums);
      for (int i = kWidth / kLanes * kLanes; i < kWidth; ++i) sum += x[i];
      for (int i = 0; i < kWidth; ++i) y[i] = x[i] - sum / kWidth;
      const float scale = 1 / __builtin_sqrtf(sum_of_squares<kWidth>(y) / kWidth + kEpsilon);
      for (int i = 0; i < kWidth; ++i) y[i] = y[i] * scale * call.weights[0][i] + call.weights[1][i];
    }
  }
};

}  // namespace hone::simd
