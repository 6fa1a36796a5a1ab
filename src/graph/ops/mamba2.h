#pragma once

#include "graph/operator.h"

namespace hone::op {

// ([x | B | C], a) -> Mamba-2's selective scan. Each group of heads shares B and C. For each head, with its state S:
//   step = softplus(a + step_bias);  S = exp(decay_rate * step) S + B (step x)^T;  out = S^T C + skip x
struct Mamba2 {
  int heads = 0;
  int head_size = 0;
  int groups = 0;
  int state_size = 0;
  std::vector<float> decay_rate;  // [head], like the next two. At most 0
  std::vector<float> step_bias;
  std::vector<float> skip;

  [[nodiscard]] int output_width() const { return heads * head_size; }
  [[nodiscard]] int input_width() const { return output_width() + 2 * groups * state_size; }

  int64_t shape(Shapes& in) const {
    in.begin("Mamba-2", 2);
    in.within("the head size", head_size, kMaxHeadSize);
    in.within("the state size", state_size, kMaxHeadSize);
    in.within("the number of heads", heads, kMaxHeadSize);
    in.divides("the number of groups", groups, heads);
    in.equal("the width of x, B and C", in[0], input_width());
    in.equal("the number of steps", in[1], heads);
    for (const auto* weight : {&decay_rate, &step_bias, &skip}) in.floats("a weight of each head", *weight, heads);
    in.require(std::ranges::max(decay_rate) <= 0, "a decay rate, which cannot be above 0,",
               std::ranges::max(decay_rate));
    return output_width();
  }
  // S, as [head][state size][head size].
  [[nodiscard]] StateSpec state() const { return {StateKind::recurrent, size_t{1} * state_size * output_width()}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return {.float_macs = 3.0 * state_size * output_width()}; }

  void reference(const ReferenceCall& call) const {
    using namespace reference;
    const In shared = call.inputs[0].subspan(output_width());
    for (int head = 0; head < heads; ++head) {
      const In x = row(call.inputs[0], head, head_size);
      const In b = row(shared, head / (heads / groups), state_size);
      const In c = row(shared, groups + head / (heads / groups), state_size);
      const double step = softplus(double{call.inputs[1][head]} + step_bias[head]);
      const double decay = std::exp(decay_rate[head] * step);
      std::vector<double> sums(head_size);
      accumulate(sums, skip[head], x);
      for (int i = 0; i < state_size; ++i) {
        const Out memory = row(call.state, head * state_size + i, head_size);
        for (int j = 0; j < head_size; ++j) memory[j] = static_cast<float>(decay * memory[j] + b[i] * step * x[j]);
        accumulate(sums, c[i], memory);
      }
      store(sums, row(call.out, head, head_size));
    }
  }
};

}  // namespace hone::op
