#include "place/layout.h"

#include <algorithm>

#include "backend/cpu/expert_stream.h"
#include "base/numbers.h"
#include "base/topology.h"
#include "graph/budget.h"
#include "place/card_set.h"
#include "place/cut.h"
#include "plan/cache_bits.h"

namespace hone::place {
namespace {

constexpr int kFewestStepTokens = 256;

// The most that any card needs.
gpu::Needs most_needs(const Graph& graph, const std::vector<Card>& cards, const gpu::Options& options) {
  gpu::Needs most{std::vector<size_t>(graph.size()), std::vector<size_t>(graph.size())};
  const auto larger = [](size_t a, size_t b) { return std::max(a, b); };
  for (const Card& card : cards) {
    const gpu::Needs own = on_card(card, [&] { return gpu::needs(graph, card.properties(), options); });
    std::ranges::transform(most.weights, own.weights, most.weights.begin(), larger);
    std::ranges::transform(most.state, own.state, most.state.begin(), larger);
    most.scratch = larger(most.scratch, own.scratch);
  }
  return most;
}

}  // namespace

Gpu figures_of(const Card& card, const Limits& limits, size_t free) {
  const gpu::Properties& device = card.properties();
  const size_t bytes = std::min(card.cap, spare_device_memory(free, false));
  return {card.name(), limits, bytes, device.unified, card.required, device.dedicated, device.software};
}

gpu::Options gpu_options(const Graph& graph, const EngineOptions& options, int step_tokens) {
  return {.cache_bits = cache_bits_of(options.cache, graph),
          .tuning = options.tuning,
          .threads = thread_count(options.threads),
          .step_tokens = step_tokens};
}

// Steps shrink until their scratch memory is a small part of a card's.
Demand demand_of(const Graph& graph, const Layout& layout, const EngineOptions& options, int own_context) {
  const size_t room = std::ranges::max(layout.hardware.gpus, {}, &Gpu::bytes).bytes;
  const auto needs = [&](int tokens) { return most_needs(graph, layout.cards, gpu_options(graph, options, tokens)); };
  int step_tokens = gpu::Options().step_tokens;
  gpu::Needs needed = needs(step_tokens);
  while (needed.scratch > room / 8 && step_tokens > kFewestStepTokens * (graph.needs_whole_images() ? 2 : 1))
    needed = needs(step_tokens /= 2);
  const int context = options.context > 0 ? options.context : own_context;
  Demand demand{measure_segments(graph, layout.cuts, needed), needed.scratch, step_tokens, context,
                options.context > 0 ? context : std::min(context, kLeastContext)};
  // As if the CPU ran the whole graph.
  demand.cpu_scratch_bytes =
      cpu::Plan(graph, usable_tiers()[0], {}).token_bytes * step_tokens + cpu::ExpertStream::scratch_bytes(graph);
  demand.cacheable = true;
  gpu::Options caching = gpu_options(graph, options, step_tokens);
  for (Value value = 0; value < graph.size(); ++value) {
    const auto* moe = std::get_if<op::Moe>(&graph[value].op);
    if (moe == nullptr) continue;
    caching.cached.layers.push_back(value);
    demand.cacheable &= gpu::can_cache(*moe) && (demand.experts == 0 || moe->up.count == demand.experts);
    if (demand.experts == 0 || moe->up.count < demand.experts) demand.experts = moe->up.count;
  }
  caching.cached.experts = demand.experts;
  if (demand.cacheable && demand.experts > 0)
    demand.cache_scratch_bytes = left_of(most_needs(graph, layout.cards, caching).scratch, needed.scratch);
  return demand;
}

std::vector<GpuStage> gpu_stages(const Graph& graph, const Layout& layout, const EngineOptions& options,
                                 const std::function<cpu::HostNode(Value)>& load_on_host) {
  std::vector<GpuStage> stages;
  for (const Stage& stage : layout.placement.stages) {
    if (!stage.gpu) continue;
    Piece piece = cut_piece(graph, layout.cuts[stage.first], layout.cuts[stage.last]);
    gpu::Options own = gpu_options(graph, options, layout.demand.step_tokens);
    if (stage.last < layout.demand.segments.size()) own.step_outputs = own.step_tokens;
    if (stage.caches) {
      own.cached = {{},
                    layout.demand.experts,
                    stage.cache_slots,
                    stage.upload_slots,
                    *layout.hardware.cpu,
                    layout.hardware.gpus[*stage.gpu].limits.bus_bytes};
    }
    for (Value value = layout.cuts[stage.host_experts_from]; value < layout.cuts[stage.last]; ++value) {
      if (!graph[value].is<op::Moe>()) continue;
      if (stage.caches) own.cached.layers.push_back(piece.renamed.at(value));
      if (!stage.caches) own.host_nodes[piece.renamed.at(value)] = load_on_host(value);
    }
    stages.push_back({layout.cards[*stage.gpu], std::move(piece.graph), std::move(own)});
  }
  return stages;
}

}  // namespace hone::place
