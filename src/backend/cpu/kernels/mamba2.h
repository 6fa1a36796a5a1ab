#pragma once

#include <fmt/core.h>

#include "backend/cpu/kernels/node_kernel.h"
#include "graph/samples.h"

namespace hone::cpu {

class Mamba2Kernel final : public NodeKernel {
 public:
  explicit Mamba2Kernel(const op::Mamba2& op) : shape_{op.heads, op.head_size, op.groups, op.state_size} {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("mamba2 {}x{} by {}x{}", shape_.heads, shape_.head_size, shape_.groups, shape_.state_size);
  }
  [[nodiscard]] size_t state_bytes() const override { return shape_.heads * shape_.head_bytes(); }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    const std::string type = fmt::format("Mamba2<Mamba2Shape{{{}, {}, {}, {}}}>", shape_.heads, shape_.head_size,
                                         shape_.groups, shape_.state_size);
    return instance_text("mamba2.h", "", type, "NodeArguments");
  }

  [[nodiscard]] bool check(const Variant& variant) const override {
    std::mt19937 random;
    op::Mamba2 op{shape_.heads, shape_.head_size, shape_.groups, shape_.state_size};
    for (auto* weight : {&op.decay_rate, &op.step_bias, &op.skip}) *weight = normal_floats(op.heads, random);
    for (float& rate : op.decay_rate) rate = -std::abs(rate) / 4;
    return matches(variant, op, {op.input_width(), op.heads}, 2e-5);
  }

  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override {
    const auto& scan = std::get<op::Mamba2>(op);
    return {scan.decay_rate, scan.step_bias, scan.skip};
  }

  Work work(const Variant& variant, abi::NodeArguments& call) const override {
    return {variant.entry, &call, call.span_count * shape_.heads};
  }

 private:
  abi::Mamba2Shape shape_;
};

inline auto kernel_for(const op::Mamba2& op, const Tier& /*tier*/) { return std::make_unique<Mamba2Kernel>(op); }

}  // namespace hone::cpu
