#pragma once

#include <fmt/core.h>

#include "backend/cpu/kernels/node_kernel.h"
#include "graph/samples.h"

namespace hone::cpu {

class HadamardKernel final : public NodeKernel {
 public:
  explicit HadamardKernel(op::Hadamard op) : op_(std::move(op)) {}

  [[nodiscard]] std::string name() const override { return fmt::format("hadamard {} in {}", op_.width(), op_.size); }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    return instance_text("hadamard.h", "", fmt::format("Hadamard<{}, {}>", op_.width(), op_.size), "NodeArguments");
  }

  [[nodiscard]] bool check(const Variant& variant) const override { return matches(variant, op_, {op_.width()}, 1e-5); }

  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override {
    return {std::get<op::Hadamard>(op).factors()};
  }

  Work work(const Variant& variant, abi::NodeArguments& call) const override {
    return {variant.entry, &call, call.rows, std::max(1, 8192 / op_.width())};
  }

 private:
  op::Hadamard op_;
};

inline auto kernel_for(const op::Hadamard& op, const Tier& tier) {
  return op.size >= tier.lanes ? std::make_unique<HadamardKernel>(op) : nullptr;
}

}  // namespace hone::cpu
