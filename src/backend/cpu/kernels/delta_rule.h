#pragma once

#include "backend/cpu/kernels/node_kernel.h"

namespace hone::cpu {

class DeltaKernel final : public NodeKernel {
 public:
  DeltaKernel(Tier tier, const op::DeltaRule& op);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override;
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] size_t state_bytes() const override { return shape_.state_bytes(); }
  [[nodiscard]] std::vector<std::vector<float>> weights(const Operator& op) const override;
  Work work(const Variant& variant, abi::NodeArguments& call) const override;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload workload) const override;
  [[nodiscard]] bool fits(const Settings& settings) const override;

  Tier tier_;
  op::DeltaRule op_;  // only its shape counts
  abi::DeltaShape shape_;
};

inline auto kernel_for(const op::DeltaRule& op, const Tier& tier) { return std::make_unique<DeltaKernel>(tier, op); }

}  // namespace hone::cpu
