#pragma once

#include "backend/gpu/kernels/node_kernel.h"
#include "base/numbers.h"

namespace hone::gpu {

class LayerNormKernel final : public NodeKernel {
 public:
  LayerNormKernel(const op::LayerNorm& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override { return {8.0 * tokens * op_.width()}; }
  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override { return {op_.weight, op_.bias}; }

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code("layer_norm.h", settings[Knob::threads]);
    code.define("QUADS", ceil_div(op_.width(), 4 * code.threads));
    code.call("LayerNorm", "layer_norm", 1, target().each(1));
    code.set("width", op_.width());
    code.set("epsilon", op_.epsilon);
    pass_operands(code, {"x"}, {"weight", "bias"});
    return code;
  }

 private:
  [[nodiscard]] std::string description() const override { return "layer norm " + std::to_string(op_.width()); }
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {256, 128, 512}}};
  }

  const op::LayerNorm& op_;
};

// A wider row would not fit the registers.
inline auto kernel_for(const op::LayerNorm& op, const Target& target) {
  return op.width() % 4 == 0 && op.width() <= 8192 ? std::make_unique<LayerNormKernel>(op, target) : nullptr;
}

}  // namespace hone::gpu
