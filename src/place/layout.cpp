#include "place/layout.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/topology.h"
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
    for (const auto bytes : {&gpu::Needs::scratch, &gpu::Needs::page, &gpu::Needs::recurrent, &gpu::Needs::window}) {
      most.*bytes = larger(most.*bytes, own.*bytes);
    }
  }
  return most;
}

}  // namespace

// Some memory is left to the system, and to a card's driver.
size_t usable_on_host(size_t free) { return free - std::min(free / 8, 2 * kGiB); }

Gpu figures_of(const Card& card, const Limits& limits, size_t free, size_t host_bytes) {
  const gpu::Properties& device = card.properties();
  size_t bytes = std::min(card.cap, free - std::min(free / 4, 512 * kMiB));
  if (device.unified) bytes = std::min(bytes, device.dedicated + host_bytes);
  return {card.name(), limits, bytes, device.unified, card.required, device.dedicated};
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
  while (needed.scratch > room / 8 && step_tokens > kFewestStepTokens) needed = needs(step_tokens /= 2);
  const int context = options.context > 0 ? options.context : own_context;
  return {measure_segments(graph, layout.cuts, needed), needed.scratch, step_tokens, context,
          options.context > 0 ? context : std::min(context, kLeastContext)};
}

}  // namespace hone::place
