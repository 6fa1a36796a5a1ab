#pragma once

#include <fmt/core.h>

#include "backend/cpu/kernels/node_kernel.h"
#include "graph/samples.h"

namespace hone::cpu {

class GatherKernel final : public NodeKernel {
 public:
  explicit GatherKernel(op::Gather op) : op_(std::move(op)) {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("gather {}x{} of {}", op_.width() / op_.run, op_.run, op_.terms);
  }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    const std::string type = fmt::format("Gather<{}, {}, {}>", op_.run, op_.width() / op_.run, op_.terms);
    return instance_text("gather.h", "", type, "NodeArguments");
  }

  [[nodiscard]] bool check(const Variant& variant) const override {
    return matches(variant, op_, {(std::ranges::max(op_.from) + 1) * op_.run}, 1e-6);
  }

  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override {
    const std::vector<int>& from = std::get<op::Gather>(op).from;
    return {{from.begin(), from.end()}};
  }

  Work work(const Variant& variant, abi::NodeArguments& call) const override {
    return {variant.entry, &call, call.rows, std::max(1, 8192 / op_.width())};
  }

 private:
  op::Gather op_;
};

inline auto kernel_for(const op::Gather& op, const Tier& /*tier*/) { return std::make_unique<GatherKernel>(op); }

}  // namespace hone::cpu
