#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> SiLU of a causal convolution of each channel. The last tap is this token's.
struct Conv1d {
  int taps = 0;
  std::vector<float> weight;  // [channel][tap]

  [[nodiscard]] int channels() const { return static_cast<int>(weight.size()) / taps; }

  int64_t shape(Shapes& in) const {
    in.begin("a convolution", 1);
    in.within("the number of taps", taps, 16);
    in.floats("the weight", weight, in[0] * taps);
    return in[0];
  }

  // The last taps - 1 inputs, as [token][channel], oldest first.
  [[nodiscard]] StateSpec state() const { return {StateKind::recurrent, weight.size() - channels()}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return {.float_macs = static_cast<double>(weight.size())}; }

  // The weight as kernels read it: [tap][channel], in rows of `stride`.
  [[nodiscard]] std::vector<float> weight_by_tap(size_t stride) const {
    std::vector<float> rows(taps * stride);
    for (size_t i = 0; i < weight.size(); ++i) rows[i % taps * stride + i / taps] = weight[i];
    return rows;
  }

  void reference(const ReferenceCall& call) const {
    std::vector<float> window(call.state.begin(), call.state.end());  // [tap][channel]
    window.insert(window.end(), call.inputs[0].begin(), call.inputs[0].end());
    for (size_t channel = 0; channel < call.out.size(); ++channel) {
      double sum = 0;
      for (int tap = 0; tap < taps; ++tap)
        sum += double{weight[channel * taps + tap]} * window[tap * call.out.size() + channel];
      call.out[channel] = static_cast<float>(sum * reference::sigmoid(sum));
    }
    std::ranges::copy(In(window).last(call.state.size()), call.state.begin());
  }
};

}  // namespace hone::op
