#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> a causal convolution of each channel, perhaps followed by SiLU. The last tap is this token's.
struct Conv1d {
  int taps = 0;
  std::vector<float> weight;  // [channel][tap]
  std::vector<float> bias;    // or empty
  bool silu = true;

  [[nodiscard]] int channels() const { return static_cast<int>(weight.size()) / taps; }

  int64_t shape(Shapes& in) const {
    in.begin("a convolution", 1);
    in.within("the number of taps", taps, 16);
    in.floats("the weight", weight, in[0] * taps);
    in.optional_floats("the bias", bias, in[0]);
    return in[0];
  }

  // The last taps - 1 inputs, as [token][channel], oldest first.
  [[nodiscard]] StateSpec state() const { return {StateKind::recurrent, weight.size() - channels()}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return {.float_macs = static_cast<double>(weight.size())}; }

  // The weight as kernels read it: [tap][channel], and then the bias, in rows of `stride`.
  [[nodiscard]] std::vector<float> weight_by_tap(size_t stride) const {
    std::vector<float> rows((taps + 1) * stride);
    std::ranges::copy(bias, &rows[taps * stride]);
    for (size_t i = 0; i < weight.size(); ++i) rows[i % taps * stride + i / taps] = weight[i];
    return rows;
  }

  void reference(const ReferenceCall& call) const {
    std::vector<float> window(call.state.begin(), call.state.end());  // [tap][channel]
    window.insert(window.end(), call.inputs[0].begin(), call.inputs[0].end());
    for (size_t channel = 0; channel < call.out.size(); ++channel) {
      double sum = bias.empty() ? 0 : bias[channel];
      for (int tap = 0; tap < taps; ++tap)
        sum += double{weight[channel * taps + tap]} * window[tap * call.out.size() + channel];
      call.out[channel] = static_cast<float>(silu ? sum * reference::sigmoid(sum) : sum);
    }
    std::ranges::copy(In(window).last(call.state.size()), call.state.begin());
  }
};

}  // namespace hone::op
