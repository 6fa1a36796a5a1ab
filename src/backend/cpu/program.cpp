#include "backend/cpu/program.h"

#include <algorithm>

#include "backend/sources.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/memory.h"
#include "device/errors.h"
#include "plan/cache_bits.h"

namespace hone::cpu {

StepSettings within_memory(StepSettings step, const Graph& graph, const EngineOptions& options) {
  size_t expanded = 0;
  for (const Matrix* m : graph.matrices())
    expanded += size_t{1} * m->count * m->rows * matmul_shape(m->type, m->columns, 1, 1).stripe_bytes();
  if (2 * expanded <= std::min(system_memory().available, options.memory != 0 ? options.memory : SIZE_MAX)) return step;
  step.expand = 0;
  step.chunk = std::min(step.chunk, StepSettings().chunk);
  return step;
}

Program::Program(const Graph& graph, const EngineOptions& options, ThreadPool& pool, std::span<const Tier> tiers,
                 const std::optional<Choice>& choice)
    : cache_bits_(cache_bits_of(options.cache, graph)), choice_(choice.value_or(Choice{})) {
  std::string source;
  for (const Tier& tier : tiers) {
    cache_ = std::make_unique<KernelCache>(Compiler(tier));
    const TuningResults results(tuning_identity(cache_->compiler(), pool.threads()));
    StepSettings& step = choice_.step;
    if (!choice)
      step = within_memory(options.tuning == Tuning::off ? StepSettings() : results.read(graph).best, graph, options);
    // A cache of floats says that exactness is the point.
    const Packing packing{.compact = step.expand == 0, .bf16_pairs = tier.bf16_dot && cache_bits_ != 32};
    plan_.emplace(graph, tier, PlanOptions{cache_bits_, step.fuse != 0, packing});
    const std::optional<KernelCache::Wanted> failed = compile(results, options.tuning, pool);
    if (!failed) return;
    logger().warn("the kernel \"{}\" gives wrong results with {}, which will not be used", failed->kernel->name(),
                  tier.name);
    source = expand_includes(failed->kernel->instantiate(failed->settings));
  }
  throw CompileError("no kernels give right results on this machine; please report this with `hone doctor --full`",
                     source);
}

std::optional<KernelCache::Wanted> Program::compile(const TuningResults& results, Tuning tuning, ThreadPool& pool) {
  kernels_.clear();
  bool outputs_only = false;
  for (const Part& part : plan_->parts()) {
    outputs_only = outputs_only || std::holds_alternative<part::Keep>(part.what);
    if (!part.kernel) continue;
    Compiled& compiled = kernels_.try_emplace(part.kernel->name(), part.kernel).first->second;
    compiled.use = {compiled.kernel.get(), compiled.use.calls + 1, compiled.use.output_calls + (outputs_only ? 1 : 0)};
  }

  std::vector<KernelCache::Wanted> wanted;
  for (const auto& [name, compiled] : kernels_) {
    const Kernel& kernel = *compiled.kernel;
    const Configuration best = choice_.kernels.contains(name) ? choice_.kernels.at(name)
                               : tuning == Tuning::off        ? default_configuration(kernel)
                                                              : results.read(kernel).accepted;
    const std::vector<Workload> tuned = kernel.workloads();
    for (int index = 0; index < kWorkloads; ++index) {
      auto workload = static_cast<Workload>(index);
      if (std::ranges::count(tuned, workload) == 0) workload = tuned.size() == 1 ? tuned[0] : shallow(workload);
      wanted.push_back({&kernel, best[workload]});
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
