#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/kernel_cache.h"
#include "backend/cpu/plan.h"
#include "hone/options.h"
#include "tune/testbed.h"

namespace hone::cpu {

// A kernel, and what to call for each workload.
struct Compiled {
  std::shared_ptr<const Kernel> kernel;
  KernelUse use;
  PerWorkload<Variant> variants;
};

// What the tuner chooses for a model.
struct Choice {
  StepSettings step;
  std::map<std::string, Configuration> kernels;  // by name; the others are as the options say
};

// The settings, less those that spend memory on speed, unless it would hold the model twice over with them.
StepSettings within_memory(StepSettings step, const Graph& graph, const EngineOptions& options);

// A graph's plan with its kernels, compiled for the best tier on which they all pass their checks.
class Program {
 public:
  // Without a `choice`, it takes the stored one, as far as memory allows.
  Program(const Graph& graph, const EngineOptions& options, ThreadPool& pool,
          std::span<const Tier> tiers = usable_tiers(), const std::optional<Choice>& choice = std::nullopt);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] const Graph& graph() const { return plan_->graph; }
  [[nodiscard]] const Plan& plan() const { return *plan_; }
  [[nodiscard]] KernelCache& cache() const { return *cache_; }
  [[nodiscard]] int cache_bits() const { return cache_bits_; }
  [[nodiscard]] const StepSettings& step() const { return choice_.step; }

  // Null for a part that has no kernel.
  [[nodiscard]] const Compiled* compiled(const Part& part) const;
  [[nodiscard]] std::vector<KernelUse> uses() const;

  // The launches, and each kernel's generated source.
  [[nodiscard]] std::string explain() const;

 private:
  // Returns a kernel that failed its check, if one did.
  std::optional<KernelCache::Wanted> compile(const TuningResults& results, Tuning tuning, ThreadPool& pool);

  std::optional<Plan> plan_;
  int cache_bits_;
  Choice choice_;
  std::unique_ptr<KernelCache> cache_;
  std::map<std::string, Compiled> kernels_;  // by name
};

}  // namespace hone::cpu
