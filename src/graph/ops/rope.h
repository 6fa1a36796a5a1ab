#pragma once

#include "graph/operator.h"

namespace hone::op {

// () -> [cos | sin] of the token's position times each frequency. One serves all the layers that use those.
struct RopeTable {
  std::vector<float> frequencies;
  std::vector<int> axes;  // for M-RoPE and 2D RoPE: which coordinate each takes. Empty: the first
  float gain = 1;         // of cos and sin
  int shift = 0;          // added to the position
  // For queries, as in Llama 4: the gain grows by `growth` log(1 + position / period), with the quotient rounded down.
  float growth = 0;
  int period = 1;

  int64_t shape(Shapes& in) const {
    in.begin("RoPE", 0);
    in.within("the number of frequencies", std::ssize(frequencies), kMaxHeadSize / 2);
    in.floats("the list of frequencies", frequencies, std::ssize(frequencies));
    if (!axes.empty()) in.equal("the number of axes", std::ssize(axes), std::ssize(frequencies));
    in.require(std::isfinite(gain + growth), "the gain", gain + growth);
    in.within("the period", period, 1 << 30);
    return 2 * std::ssize(frequencies);
  }

  void reference(const ReferenceCall& call) const {
    const int periods = call.token.coordinates[0] / period;
    const double size = gain * (1 + growth * std::log1p(periods));
    for (size_t i = 0; i < frequencies.size(); ++i) {
      const double position = call.token.coordinates[axes.empty() ? 0 : axes[i]] + shift;
      call.out[i] = static_cast<float>(size * std::cos(position * frequencies[i]));
      call.out[frequencies.size() + i] = static_cast<float>(size * std::sin(position * frequencies[i]));
    }
  }
};

// (x, a RopeTable) -> x with RoPE applied to the start of each head: to as many elements as the table has.
struct Rope {
  enum class Pairs { halves, adjacent };  // (i, i + n/2), as in GPT-NeoX; or (2i, 2i + 1), as in GPT-J

  int head_size = 0;
  Pairs pairs = Pairs::halves;

  int64_t shape(Shapes& in) const {
    in.begin("RoPE", 2);
    in.divides("the head size", head_size, in[0]);
    in.within("the rotated width", in[1], head_size);
    in.divides("a pair", 2, in[1]);
    return in[0];
  }

  void reference(const ReferenceCall& call) const {
    const In x = call.inputs[0];
    const size_t count = call.inputs[1].size() / 2;
    std::ranges::copy(x, call.out.begin());
    for (size_t head = 0; head < x.size(); head += head_size) {
      for (size_t i = 0; i < count; ++i) {
        const size_t first = head + (pairs == Pairs::adjacent ? 2 * i : i);
        const size_t second = first + (pairs == Pairs::adjacent ? 1 : count);
        const double cos = call.inputs[1][i];
        const double sin = call.inputs[1][count + i];
        call.out[first] = static_cast<float>(x[first] * cos - x[second] * sin);
        call.out[second] = static_cast<float>(x[first] * sin + x[second] * cos);
      }
    }
  }
};

}  // namespace hone::op
