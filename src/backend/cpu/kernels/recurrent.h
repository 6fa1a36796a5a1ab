#pragma once

#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/tier.h"
#include "graph/graph.h"

namespace hone::cpu {

class Conv1dKernel final : public Kernel {
 public:
  Conv1dKernel(int channels, int taps) : shape_{channels, taps} {}

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;

  [[nodiscard]] size_t state_bytes() const { return shape_.state_bytes(); }
  // The operator's weights, as Conv1dArguments wants them.
  [[nodiscard]] std::vector<float> pack(const op::Conv1d& op) const;
  [[nodiscard]] Work work(const Variant& variant, const abi::Conv1dArguments& call, int spans) const;

 private:
  abi::Conv1dShape shape_;
};

class DeltaKernel final : public Kernel {
 public:
  DeltaKernel(Tier tier, const op::DeltaRule& op);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override;
  [[nodiscard]] std::vector<Settings> candidates(Workload workload) const override;
  [[nodiscard]] Settings defaults(Workload workload) const override;
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] size_t state_bytes() const { return shape_.state_bytes(); }
  Work work(const Variant& variant, abi::DeltaArguments& call, int spans) const;

 private:
  [[nodiscard]] int output_width() const { return shape_.value_heads * shape_.value_size; }
  [[nodiscard]] int input_width() const { return 2 * shape_.key_heads * shape_.key_size + output_width(); }

  Tier tier_;
  abi::DeltaShape shape_;
};

}  // namespace hone::cpu
