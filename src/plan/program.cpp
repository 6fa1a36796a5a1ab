#include "plan/program.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "device/compiler_log.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/recurrent.h"
#include "kernels/sources.h"
#include "plan/cache_bits.h"

namespace hone {
namespace {

std::vector<const Matrix*> matrices_of(const Graph& graph) {
  std::vector<const Matrix*> matrices;
  for (const Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<op::Project>(&node.op)) matrices.push_back(&op->weight);
    if (const auto* op = std::get_if<op::Experts>(&node.op))
      matrices.insert(matrices.end(), {&op->gate, &op->up, &op->down});
  }
  return matrices;
}

std::unique_ptr<Kernel> kernel_for(const Part& part, const Graph& graph, const Tier& tier, int cache_bits) {
  using Made = std::unique_ptr<Kernel>;
  return std::visit(
      Overloaded{
          [&](const part::Rows& p) -> Made { return std::make_unique<RowKernel>(p.program); },
          [&](const part::Product& p) -> Made { return std::make_unique<ProductKernel>(tier, p.spec); },
          [&](const part::Attend& p) -> Made {
            return std::make_unique<AttentionKernel>(tier, *p.op, layer_cache_bits(graph, p.owner, cache_bits));
          },
          [&](const part::Convolve& p) -> Made { return std::make_unique<ConvolveKernel>(p.channels, p.op->taps); },
          [&](const part::Delta& p) -> Made { return std::make_unique<DeltaKernel>(tier, *p.op); },
          [](const auto&) -> Made { return nullptr; },
      },
      part.what);
}

}  // namespace

int cache_bits_of(CacheType type, const Graph& graph) {
  if (type == CacheType::automatic) {
    if (std::ranges::all_of(matrices_of(graph), [](const Matrix* m) { return m->type == Type::f32; })) return 32;
    const auto delicate = [](const Node& node) {
      const auto* attend = std::get_if<op::Attend>(&node.op);
      return attend != nullptr && attend->delicate;
    };
    return std::ranges::any_of(graph.nodes(), delicate) ? 16 : 8;
  }
  return type == CacheType::f32 ? 32 : type == CacheType::f16 ? 16 : type == CacheType::q8 ? 8 : 4;
}

size_t weight_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Matrix* matrix : matrices_of(graph)) bytes += matrix->bytes();
  return bytes;
}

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
  const TuningResults results(cache_->compiler(), pool.threads());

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

}  // namespace hone
