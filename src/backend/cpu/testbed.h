#pragma once

#include <map>

#include "backend/cpu/kernel_cache.h"
#include "backend/cpu/kernels/workbench.h"
#include "tune/testbed.h"

namespace hone::cpu {

// The memory bandwidth and the rates of arithmetic. It takes about a quarter of a second.
Limits measure_limits(KernelCache& cache, Workbench& bench);

// Times the CPU's kernels on made-up data of their shapes, so no model need be in memory.
class TrialTestbed final : public Testbed {
 public:
  // Each use is of a Kernel.
  TrialTestbed(KernelCache& cache, int threads, std::vector<KernelUse> uses, std::string explanation);

  [[nodiscard]] std::vector<KernelUse> uses() const override { return uses_; }
  [[nodiscard]] const TuningResults& results() const override { return results_; }
  [[nodiscard]] std::string explain() const override { return explanation_; }
  [[nodiscard]] Configuration in_use(const TuningResult& result) const override { return result.accepted; }
  double least_seconds(const Tunable& kernel, Workload workload) override;
  double step_seconds(const KernelUse& use, Workload step) override;
  std::vector<Timer> timers(const Tunable& kernel, Workload workload, std::span<const Settings> entrants) override;

 private:
  KernelCache& cache_;
  std::vector<KernelUse> uses_;
  std::string explanation_;
  TuningResults results_;
  Workbench bench_;
  Limits limits_;
  std::map<const Tunable*, PerWorkload<Trial>> trials_;
};

}  // namespace hone::cpu
