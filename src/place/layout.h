#pragma once

#include <vector>

#include "backend/gpu/load.h"
#include "graph/graph.h"
#include "hone/options.h"
#include "place/cards.h"
#include "place/planner.h"

// Turns cards and a graph into the planner's figures. Nothing here runs on a card.
namespace hone::place {

// A placement on this machine's cards.
struct Layout {
  std::vector<Card> cards;  // as in hardware.gpus
  std::vector<Value> cuts;  // the first node of each segment, and then the end
  Demand demand;
  Hardware hardware;
  Placement placement;
  size_t kept_bytes = 0;  // on the last stage's card, for a Companion
  // Loads that there, or gives null if no room was kept. Its runner must go before the model is loaded again.
  std::function<std::unique_ptr<Runner>()> load_companion = [] { return nullptr; };
  int most_context = 0;  // that a slower placement has room for, if that is more than this one's
};

// With this many bytes free.
Gpu figures_of(const Card& card, const Limits& limits, size_t free);

gpu::Options gpu_options(const Graph& graph, const EngineOptions& options, int step_tokens);

// For a layout that has its cards, cuts and hardware. `own_context` is the model's, for when the options name none.
Demand demand_of(const Graph& graph, const Layout& layout, const EngineOptions& options, int own_context);

// What gpu::load_runner is given for one stage.
struct GpuStage {
  Card card;
  Graph graph;
  gpu::Options options;
};

// Of a layout's placement. `load_on_host` is asked for each layer of experts that the CPU computes whole.
std::vector<GpuStage> gpu_stages(const Graph& graph, const Layout& layout, const EngineOptions& options,
                                 const std::function<cpu::HostNode(Value)>& load_on_host);

}  // namespace hone::place
