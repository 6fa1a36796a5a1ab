#pragma once

#include <fmt/core.h>

#include "backend/gpu/kernels/node_kernel.h"
#include "base/numbers.h"

namespace hone::gpu {

class Mamba2Kernel final : public NodeKernel {
 public:
  Mamba2Kernel(const op::Mamba2& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] size_t state_bytes() const override { return size_t{128} * state_quads() * op_.output_width(); }
  [[nodiscard]] Cost cost(int tokens, int depth) const override {
    return {.bytes = 2.0 * static_cast<double>(state_bytes()), .float_macs = tokens * op_.cost(depth).float_macs};
  }
  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override {
    return {op_.decay_rate, op_.step_bias, op_.skip};
  }

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code("mamba2.h", settings[Knob::threads]);
    code.define("STATE_QUADS", state_quads());
    code.call("Mamba2", "mamba2", ceil_div(8 * op_.output_width(), code.threads), each_sequence());
    code.set("heads", op_.heads);
    code.set("head_size", op_.head_size);
    code.set("groups", op_.groups);
    code.set("state_size", op_.state_size);
    pass_operands(code, {"xbc", "steps"}, {"decay_rates", "step_biases", "skips"});
    pass_state(code);
    return code;
  }

 private:
  [[nodiscard]] int state_quads() const { return ceil_div(op_.state_size, 32); }
  [[nodiscard]] std::string description() const override {
    return fmt::format("mamba2 {}x{}x{}", op_.heads, op_.head_size, op_.state_size);
  }
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {256, 128, 512}}};
  }

  const op::Mamba2& op_;
};

inline auto kernel_for(const op::Mamba2& op, const Target& target) {
  return op.state_size % 4 == 0 && op.output_width() % 4 == 0 ? std::make_unique<Mamba2Kernel>(op, target) : nullptr;
}

}  // namespace hone::gpu
