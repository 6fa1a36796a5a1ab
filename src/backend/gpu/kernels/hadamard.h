#pragma once

#include <fmt/core.h>

#include "backend/gpu/kernels/node_kernel.h"
#include "base/numbers.h"

namespace hone::gpu {

class HadamardKernel final : public NodeKernel {
 public:
  static constexpr int kThreads = 256;

  HadamardKernel(const op::Hadamard& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override { return {8.0 * tokens * op_.width()}; }
  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override { return {op_.factors()}; }

  [[nodiscard]] Code code(const Settings& /*settings*/) const override {
    Code code("hadamard.h", kThreads);
    code.reserve_shared(512 + 16 * kThreads);
    code.call("Hadamard", "rotate_row", ceil_div(op_.width(), 4 * kThreads), target().each(1));
    code.set("size", op_.size);
    pass_operands(code, {"x"}, {"factors"});
    return code;
  }

 private:
  [[nodiscard]] std::string description() const override { return fmt::format("hadamard {}", op_.width()); }

  const op::Hadamard& op_;
};

inline auto kernel_for(const op::Hadamard& op, const Target& target) {
  return op.size >= 4 && op.size <= 4 * HadamardKernel::kThreads ? std::make_unique<HadamardKernel>(op, target)
                                                                 : nullptr;
}

}  // namespace hone::gpu
