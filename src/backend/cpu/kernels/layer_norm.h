#pragma once

#include <fmt/core.h>

#include "backend/cpu/kernels/node_kernel.h"
#include "graph/samples.h"

namespace hone::cpu {

class LayerNormKernel final : public NodeKernel {
 public:
  LayerNormKernel(int width, float epsilon) : width_(width), epsilon_(epsilon) {}

  [[nodiscard]] std::string name() const override { return fmt::format("layer_norm({}) {}", epsilon_, width_); }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    return instance_text("layer_norm.h", "", fmt::format("LayerNorm<{}, {:a}F>", width_, epsilon_), "NodeArguments");
  }

  [[nodiscard]] bool check(const Variant& variant) const override {
    std::mt19937 random;
    return matches(variant, op::LayerNorm{normal_floats(width_, random), normal_floats(width_, random), epsilon_},
                   {width_}, 1e-5);
  }

  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override {
    return {std::get<op::LayerNorm>(op).weight, std::get<op::LayerNorm>(op).bias};
  }

  Work work(const Variant& variant, abi::NodeArguments& call) const override {
    return {variant.entry, &call, call.rows, /*grain=*/8};
  }

 private:
  int width_;
  float epsilon_;
};

inline auto kernel_for(const op::LayerNorm& op, const Tier& /*tier*/) {
  return std::make_unique<LayerNormKernel>(op.width(), op.epsilon);
}

}  // namespace hone::cpu
