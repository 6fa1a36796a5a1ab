#include "backend/cpu/program.h"

#include <algorithm>

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/recurrent.h"
#include "backend/sources.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "device/errors.h"
#include "plan/cache_bits.h"

namespace hone::cpu {
namespace {

std::unique_ptr<Kernel> kernel_for(const Part& part, const Graph& graph, const Tier& tier, int cache_bits) {
  using Made = std::unique_ptr<Kernel>;
  return std::visit(
      Overloaded{
          [&](const part::Rows& p) -> Made { return std::make_unique<RowKernel>(p.program); },
          [&](const part::Matmul& p) -> Made { return std::make_unique<MatmulKernel>(tier, p.spec); },
          [&](const part::Attention& p) -> Made {
            return std::make_unique<AttentionKernel>(tier, *p.op, layer_cache_bits(graph, p.owner, cache_bits));
          },
          [&](const part::Conv1d& p) -> Made { return std::make_unique<Conv1dKernel>(p.channels, p.op->taps); },
          [&](const part::Delta& p) -> Made { return std::make_unique<DeltaKernel>(tier, *p.op); },
          [](const auto&) -> Made { return nullptr; },
      },
      part.what);
}

}  // namespace

Program::Program(Graph graph, const EngineOptions& options, ThreadPool& pool, std::span<const Tier> tiers)
    : graph_(std::move(graph)), plan_(make_plan(graph_)), cache_bits_(cache_bits_of(options.cache, graph_)) {
  std::string source;
  for (const Tier& tier : tiers) {
    const std::optional<KernelCache::Wanted> failed = compile(tier, options.tuning, pool);
    if (!failed) return;
    logger().warn("the kernel \"{}\" gives wrong results with {}, which will not be used", failed->kernel->name(),
                  tier.name);
    source = expand_includes(failed->kernel->instantiate(failed->settings));
  }
  throw CompileError("no kernels give right results on this machine; please report this with `hone doctor --full`",
                     source, "");
}

void Program::choose_kernels(const Tier& tier) {
  kernels_.clear();
  by_part_.clear();
  bool outputs_only = false;
  for (const auto& launch : plan_.launches) {
    for (const Part& part : launch) {
      outputs_only = outputs_only || std::holds_alternative<part::Keep>(part.what);
      std::unique_ptr<Kernel> kernel = kernel_for(part, graph_, tier, cache_bits_);
      if (!kernel) continue;
      Compiled& compiled = kernels_[kernel->name()];
      if (!compiled.kernel) compiled.kernel = std::move(kernel);
      compiled.use = {compiled.kernel.get(), compiled.use.calls + 1,
                      compiled.use.output_calls + (outputs_only ? 1 : 0)};
      by_part_[&part] = &compiled;
    }
  }
}

std::optional<KernelCache::Wanted> Program::compile(const Tier& tier, Tuning tuning, ThreadPool& pool) {
  choose_kernels(tier);
  cache_ = std::make_unique<KernelCache>(Compiler(tier));
  const TuningResults results(tuning_identity(cache_->compiler(), pool.threads()));

  std::vector<KernelCache::Wanted> wanted;
  for (const auto& [name, compiled] : kernels_) {
    const Kernel& kernel = *compiled.kernel;
    const Configuration best = tuning == Tuning::off ? default_configuration(kernel) : results.read(kernel).best;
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
  const auto found = by_part_.find(&part);
  return found != by_part_.end() ? found->second : nullptr;
}

std::vector<KernelUse> Program::uses() const {
  std::vector<KernelUse> uses;
  uses.reserve(kernels_.size());
  for (const auto& [name, compiled] : kernels_) uses.push_back(compiled.use);
  return uses;
}

}  // namespace hone::cpu
