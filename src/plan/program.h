#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hone/options.h"
#include "plan/plan.h"
#include "tune/testbed.h"

namespace hone {

// A kernel, and what to call for each workload.
struct Compiled {
  std::unique_ptr<const Kernel> kernel;
  KernelUse use;
  PerWorkload<Variant> variants;
};

// A graph's plan with its kernels, compiled for the best tier on which they all pass their checks.
class Program {
 public:
  Program(Graph graph, const EngineOptions& options, ThreadPool& pool, std::span<const Tier> tiers = usable_tiers());
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] KernelCache& cache() const { return *cache_; }
  [[nodiscard]] int cache_bits() const { return cache_bits_; }

  // Null for a part that the host does itself.
  [[nodiscard]] const Compiled* compiled(const Part& part) const;
  [[nodiscard]] std::vector<KernelUse> uses() const;

  // The launches, and each kernel's generated source.
  [[nodiscard]] std::string explain() const;

 private:
  void choose_kernels(const Tier& tier);
  // Returns a kernel that failed its check, if one did.
  std::optional<KernelCache::Wanted> compile(const Tier& tier, Tuning tuning, ThreadPool& pool);

  Graph graph_;
  Plan plan_;
  int cache_bits_;
  std::unique_ptr<KernelCache> cache_;
  std::map<std::string, Compiled> kernels_;  // by name
  std::map<const Part*, const Compiled*> by_part_;
};

// Of a key or a value: eight, unless the family minds, or the weights say that exactness is the point.
int cache_bits_of(CacheType type, const Graph& graph);

// Of the matrices that are loaded: all but the embedding table, whose rows are read when they are needed.
size_t weight_bytes(const Graph& graph);

}  // namespace hone
