#pragma once

#include "backend/gpu/kernels/node_kernel.h"
#include "base/numbers.h"

namespace hone::gpu {

class Conv1dKernel final : public NodeKernel {
 public:
  Conv1dKernel(const op::Conv1d& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override { return {8.0 * tokens * op_.channels()}; }
  [[nodiscard]] size_t state_bytes() const override { return sizeof(float) * op_.state().floats; }

  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override {
    return {op_.weight_by_tap(op_.channels())};
  }

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code("conv1d.h", settings[Knob::threads]);
    const int slice = target().workload == Workload::one ? 1 : 16;
    code.define("SLICE_TOKENS", slice);
    code.define("TAPS", op_.taps);
    code.call("Conv1d", "conv1d", ceil_div(op_.channels(), 4 * code.threads), each_sequence(),
              {Operand::count(Count::longest), slice});
    code.set("channels", op_.channels());
    code.set("activated", op_.silu);
    pass_operands(code, {"x"}, {"weights"});
    pass_state(code);
    return code;
  }

 private:
  [[nodiscard]] std::string description() const override { return "conv1d " + std::to_string(op_.channels()); }
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {128, 64, 256}}};
  }

  const op::Conv1d& op_;
};

inline auto kernel_for(const op::Conv1d& op, const Target& target) {
  return op.channels() % 4 == 0 ? std::make_unique<Conv1dKernel>(op, target) : nullptr;
}

}  // namespace hone::gpu
