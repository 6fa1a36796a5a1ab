#pragma once

#include <fmt/core.h>

#include "backend/cpu/kernels/node_kernel.h"
#include "graph/samples.h"

namespace hone::cpu {

class Conv1dKernel final : public NodeKernel {
 public:
  explicit Conv1dKernel(const op::Conv1d& op) : shape_{op.channels(), op.taps, op.silu ? 1 : 0} {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("conv1d {}x{}{}", shape_.channels, shape_.taps, shape_.silu != 0 ? "" : " linear");
  }
  [[nodiscard]] size_t state_bytes() const override { return shape_.state_bytes(); }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    const std::string shape =
        fmt::format("Conv1dShape{{.channels = {}, .taps = {}, .silu = {}}}", shape_.channels, shape_.taps, shape_.silu);
    return instance_text("conv1d.h", "", "Conv1d<" + shape + ">", "NodeArguments");
  }

  [[nodiscard]] bool check(const Variant& variant) const override {
    std::mt19937 random;
    const op::Conv1d op{shape_.taps, normal_floats(size_t{1} * shape_.channels * shape_.taps, random),
                        normal_floats(shape_.channels, random), shape_.silu != 0};
    return matches(variant, op, {shape_.channels}, 1e-5);
  }

  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override {
    return {std::get<op::Conv1d>(op).weight_by_tap(abi::padded(shape_.channels))};
  }

  Work work(const Variant& variant, abi::NodeArguments& call) const override {
    constexpr int kFewestTokens = 32;  // in a part
    const int pieces = std::max(1, call.span_count * shape_.bands());
    call.parts = std::clamp(4 * call.threads / pieces, 1, call.rows / kFewestTokens + 1);
    return {variant.entry, &call, call.span_count * shape_.bands() * call.parts};
  }

 private:
  abi::Conv1dShape shape_;
};

inline auto kernel_for(const op::Conv1d& op, const Tier& /*tier*/) { return std::make_unique<Conv1dKernel>(op); }

}  // namespace hone::cpu
