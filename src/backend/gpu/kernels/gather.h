#pragma once

#include <fmt/core.h>

#include "backend/gpu/kernels/node_kernel.h"
#include "base/numbers.h"

namespace hone::gpu {

class GatherKernel final : public NodeKernel {
 public:
  GatherKernel(const op::Gather& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override {
    return {4.0 * tokens * op_.width() * (1 + op_.terms)};
  }
  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override {
    return {{op_.from.begin(), op_.from.end()}};
  }

  [[nodiscard]] Code code(const Settings& /*settings*/) const override {
    Code code("gather.h", 256);
    code.call("Gather", "gather", ceil_div(op_.width(), 4 * code.threads), target().each(1));
    code.set("run", op_.run);
    code.set("terms", op_.terms);
    pass_operands(code, {"x"}, {"from"});
    return code;
  }

 private:
  [[nodiscard]] std::string description() const override { return fmt::format("gather {}", op_.width()); }

  const op::Gather& op_;
};

inline auto kernel_for(const op::Gather& op, const Target& target) {
  return op.run % 4 == 0 ? std::make_unique<GatherKernel>(op, target) : nullptr;
}

}  // namespace hone::gpu
