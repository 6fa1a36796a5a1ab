// A short causal convolution of each channel, perhaps with SiLU. See Conv1dShape.
#pragma once

#include "maths.h"

namespace hone::simd {

template <Conv1dShape S>
struct Conv1d {
  static constexpr int kStride = padded(S.channels);
  static constexpr int kHistory = S.taps - 1;

  static void run(const NodeArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      const int begin = piece % S.bands() * S.kChannels;
      const int run = piece / S.bands();
      conv1d(call, call.spans[run / call.parts], run % call.parts, begin, min(begin + S.kChannels, S.channels));
    }
  }

  // Only the first part of a span reads the history, so it is the one to replace it.
  static void conv1d(const NodeArguments& call, const Span& span, int part, int begin, int end) {
    const int length = max((span.count + call.parts - 1) / call.parts, kHistory);
    auto* history = reinterpret_cast<float*>(span.state + call.offset);
    const auto input = [&](int t) {
      return t < 0 ? history + (t + kHistory) * kStride : call.inputs[0].at(span.first + t);
    };

    for (int t = part * length; t < min(span.count, (part + 1) * length) && call.output.data != nullptr; ++t) {
      const float* window[S.taps];
      FOR_UNROLLED (int tap = 0; tap < S.taps; ++tap) window[tap] = input(t - kHistory + tap);
      const float* upcoming = input(min(t + 2, span.count - 1));
      for (int c = begin; c < end; c += kLanes) {
        __builtin_prefetch(upcoming + c);
        auto sum = load<Floats>(call.weights[0] + S.taps * kStride + c);
        FOR_UNROLLED (int tap = 0; tap < S.taps; ++tap) {
          sum = fma(load<Floats>(call.weights[0] + tap * kStride + c), load<Floats>(window[tap] + c), sum);
        }
        store(call.output.at(span.first + t) + c, S.silu != 0 ? silu(sum) : sum);
      }
    }
    const int kept = span.count - span.drafted;
    for (int t = -kHistory; t < 0 && part == 0; ++t) {
      __builtin_memcpy(input(t) + begin, input(kept + t) + begin, (end - begin) * sizeof(float));
    }
  }
};

}  // namespace hone::simd
