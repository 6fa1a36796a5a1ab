#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "device/cpu/tier.h"
#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "tune/settings.h"

namespace hone::cpu {

class ExpertStream;
struct Choice;

// How a graph is fitted into memory. Runners that are given copies of one share its expert cache and scratch memory, so
// only one of them may run at a time.
struct Footprint {
  using Scratch = std::map<std::pair<int, size_t>, Reservation>;  // by purpose and bytes

  int step_tokens = StepSettings().chunk;
  std::shared_ptr<ExpertStream> experts;  // null if all stay in memory
  std::shared_ptr<Scratch> scratch = std::make_shared<Scratch>();
};

// Plans the graph, compiles its kernels for the first of `tiers` that works, and loads its weights.
// Throws, before taking any memory, if the weights cannot fit even with their routed experts left on the disk.
// For part of a model, the caller plans the footprint, checks the budget and fills the expert cache.
std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options,
                                    std::span<const Tier> tiers = usable_tiers(),
                                    const std::optional<Footprint>& planned = std::nullopt);
// For a graph whose steps take whole sequences, of this many tokens in all.
std::unique_ptr<Runner> load_encoder(const Graph& graph, const EngineOptions& options, int step_tokens);
// The graph that it runs.
Graph encoder_graph(const Graph& graph, const EngineOptions& options);
// For the tuner to time.
std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options, std::span<const Tier> tiers,
                                    const Choice& choice);

}  // namespace hone::cpu
