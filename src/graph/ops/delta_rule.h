#pragma once

#include "graph/operator.h"

namespace hone::op {

// ([q | k | v], a, b) -> the gated delta rule of Gated DeltaNet. For each value head, with its state S:
//   q, k: scaled by 1 / sqrt(|.|^2 + 1e-6), and q also by 1 / sqrt(key_size)
//   S *= exp(decay_rate * softplus(a + decay_bias));  S += k (sigmoid(b) (v - S^T k))^T;  out = S^T q
struct DeltaRule {
  enum class HeadOrder { grouped, tiled };  // value head h reads key head h / ratio, or h % key_heads

  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  HeadOrder head_order = HeadOrder::grouped;
  std::vector<float> decay_rate;  // [value head], at most 0
  std::vector<float> decay_bias;  // [value head]

  [[nodiscard]] int output_width() const { return value_heads * value_size; }
  [[nodiscard]] int qkv_width() const { return 2 * key_heads * key_size + output_width(); }

  int64_t shape(Shapes& in) const {
    in.begin("the delta rule", 3);
    in.within("the key size", key_size, kMaxHeadSize);
    in.within("the value size", value_size, kMaxHeadSize);
    in.within("the number of value heads", value_heads, kMaxHeadSize);
    in.divides("the number of key heads", key_heads, value_heads);
    in.equal("the width of q, k and v", in[0], qkv_width());
    for (const int gates : {1, 2}) in.equal("the number of gates", in[gates], value_heads);
    in.floats("the decay rate", decay_rate, value_heads);
    in.floats("the decay bias", decay_bias, value_heads);
    in.require(std::ranges::max(decay_rate) <= 0, "a decay rate, which cannot be above 0,",
               std::ranges::max(decay_rate));
    return output_width();
  }

  // S, as [value head][key size][value size].
  [[nodiscard]] StateSpec state() const { return {StateKind::recurrent, size_t{1} * key_size * output_width()}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return {.float_macs = 4.0 * key_size * output_width()}; }

  void reference(const ReferenceCall& call) const {
    using namespace reference;
    const In qkv = call.inputs[0];
    for (int head = 0; head < value_heads; ++head) {
      const int key_head = head_order == HeadOrder::tiled ? head % key_heads : head / (value_heads / key_heads);
      const In q = row(qkv, key_head, key_size);
      const In k = row(qkv, key_heads + key_head, key_size);
      const In v = row(qkv.last(call.out.size()), head, value_size);
      const Out state = row(call.state, head, call.state.size() / value_heads);
      const double a = double{call.inputs[1][head]} + decay_bias[head];
      const double decay = std::exp(decay_rate[head] * softplus(a));
      const double k_scale = 1 / std::sqrt(dot(k, k) + 1e-6);
      const double q_scale = 1 / std::sqrt((dot(q, q) + 1e-6) * key_size);

      std::vector<double> error(v.begin(), v.end());
      for (int i = 0; i < key_size; ++i) accumulate(error, -decay * k[i] * k_scale, row(state, i, value_size));
      std::vector<double> sums(value_size);
      for (int i = 0; i < key_size; ++i) {
        const Out memory = row(state, i, value_size);
        const double rate = sigmoid(call.inputs[2][head]) * k[i] * k_scale;
        for (int j = 0; j < value_size; ++j) memory[j] = static_cast<float>(decay * memory[j] + rate * error[j]);
        accumulate(sums, q[i] * q_scale, memory);
      }
      store(sums, row(call.out, head, value_size));
    }
  }
};

}  // namespace hone::op
