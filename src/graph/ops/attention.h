#pragma once

#include "graph/operator.h"

namespace hone::op {

// (q, k, v) -> softmax attention, with GQA: query head h reads KV head h / (heads / kv_heads).
struct Attention {
  // The later tokens that one sees.
  enum class Mask {
    causal,         // none
    images,         // those of its own image, which must be one chunk
    bidirectional,  // all, as far ahead as the window reaches back. Only in an encoder
  };

  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float scale = 0;
  int window = 0;            // a sliding window: the positions that a token sees, with its own; 0 for all
  std::vector<float> sinks;  // [head] or empty: a logit that takes part in the softmax, and has no value
  bool prefers_f16_cache = false;
  Mask mask = Mask::causal;
  // Every chunk is a whole sequence. So nothing is kept, and a back end that needs a KV cache has one for all layers.
  bool encoder = false;

  [[nodiscard]] bool looks_ahead(const Chunk& chunk) const {
    return mask == Mask::bidirectional || (mask == Mask::images && chunk.is_image);
  }
  // How many later tokens one sees, if it looks ahead and this many follow it in its chunk.
  [[nodiscard]] int ahead(int following) const {
    return mask == Mask::bidirectional && window > 0 ? std::min(following, window - 1) : following;
  }

  int64_t shape(Shapes& in) const {
    in.begin("attention", 3);
    in.within("the head size", head_size, kMaxHeadSize);
    in.divides("the number of key heads", kv_heads, heads);
    in.equal("the queries' width", in[0], int64_t{heads} * head_size);
    in.equal("the keys' width", in[1], int64_t{kv_heads} * head_size);
    in.equal("the values' width", in[2], in[1]);
    in.require(scale > 0 && std::isfinite(scale), "the scale", scale);
    if (window != 0) in.within("the window", window, kMaxWidth);
    in.optional_floats("the list of sinks", sinks, heads);
    return in[0];
  }

  [[nodiscard]] StateSpec state() const {
    return {window > 0 ? StateKind::window : StateKind::page, size_t{2} * kv_heads * head_size, window};
  }

  [[nodiscard]] Cost cost(int depth) const {
    return {.integer_macs = 2.0 * heads * head_size * (depth - window_start(depth, window))};
  }

  // Keys and values are [position][KV head][head size]. They may start before the window.
  void reference(const ReferenceCall& call) const {
    using namespace reference;
    const auto end = static_cast<int>(call.inputs[1].size() / kv_heads / head_size);
    const int start = window_start(end - 1 - call.ahead, window);
    for (int head = 0; head < heads; ++head) {
      const auto cached = [&](int input, size_t position) {
        return row(call.inputs[input], position * kv_heads + head / (heads / kv_heads), head_size);
      };
      std::vector<double> weights;
      for (int p = start; p < end; ++p)
        weights.push_back(scale * dot(row(call.inputs[0], head, head_size), cached(1, p)));
      if (!sinks.empty()) weights.push_back(sinks[head]);
      softmax(weights);
      std::vector<double> sums(head_size);
      for (int p = start; p < end; ++p) accumulate(sums, weights[p - start], cached(2, p));
      store(sums, row(call.out, head, head_size));
    }
  }
};

}  // namespace hone::op
