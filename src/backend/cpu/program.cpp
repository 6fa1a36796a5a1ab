#include "backend/cpu/program.h"

#include <algorithm>

#include "backend/sources.h"
#include "base/fail.h"
#include "base/log.h"
#include "device/errors.h"
#include "plan/cache_bits.h"

namespace hone::cpu {

Program::Program(const Graph& graph, const EngineOptions& options, ThreadPool& pool, std::span<const Tier> tiers)
    : cache_bits_(cache_bits_of(options.cache, graph)) {
  std::string source;
  for (const Tier& tier : tiers) {
    plan_.emplace(graph, tier, cache_bits_);
    const std::optional<KernelCache::Wanted> failed = compile(tier, options.tuning, pool);
    if (!failed) return;
    logger().warn("the kernel \"{}\" gives wrong results with {}, which will not be used", failed->kernel->name(),
                  tier.name);
    source = expand_includes(failed->kernel->instantiate(failed->settings));
  }
  throw CompileError("no kernels give right results on this machine; please report this with `hone doctor --full`",
                     source);
}

std::optional<KernelCache::Wanted> Program::compile(const Tier& tier, Tuning tuning, ThreadPool& pool) {
  kernels_.clear();
  bool outputs_only = false;
  for (const Part& part : plan_->parts()) {
    outputs_only = outputs_only || std::holds_alternative<part::Keep>(part.what);
    if (!part.kernel) continue;
    Compiled& compiled = kernels_.try_emplace(part.kernel->name(), part.kernel).first->second;
    compiled.use = {compiled.kernel.get(), compiled.use.calls + 1, compiled.use.output_calls + (outputs_only ? 1 : 0)};
  }

  cache_ = std::make_unique<KernelCache>(Compiler(tier));
  const TuningResults results(tuning_identity(cache_->compiler(), pool.threads()));

  std::vector<KernelCache::Wanted> wanted;
  for (const auto& [name, compiled] : kernels_) {
    const Kernel& kernel = *compiled.kernel;
    const Configuration best = results.best(kernel, tuning);
    const std::vector<Workload> tuned = kernel.workloads();
    for (int index = 0; index < kWorkloads; ++index) {
      const auto workload = static_cast<Workload>(index);
      wanted.push_back({&kernel, best[std::ranges::count(tuned, workload) > 0 ? workload : shallow(workload)]});
    }
  }

  const std::vector<Variant> variants = cache_->load(wanted, pool);
  auto next = variants.begin();
  for (auto& [name, compiled] : kernels_) {
    for (Variant& variant : compiled.variants) {
      variant = *next++;
      if (variant.entry == nullptr) return {{compiled.kernel.get(), variant.settings}};
    }
  }
  return std::nullopt;
}

const Compiled* Program::compiled(const Part& part) const {
  return part.kernel ? &kernels_.at(part.kernel->name()) : nullptr;
}

std::vector<KernelUse> Program::uses() const {
  std::vector<KernelUse> uses;
  uses.reserve(kernels_.size());
  for (const auto& [name, compiled] : kernels_) uses.push_back(compiled.use);
  return uses;
}

}  // namespace hone::cpu
