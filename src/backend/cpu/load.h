#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backend/cpu/footprint.h"
#include "device/cpu/tier.h"
#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"

namespace hone::cpu {

// Plans the graph, compiles its kernels for the first of `tiers` that works, and loads its weights.
// Throws, before taking any memory, if the weights cannot fit even with their routed experts left on the disk.
// For part of a model, the caller plans the footprint, checks the budget and fills the expert cache.
std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options,
                                    std::span<const Tier> tiers = usable_tiers(),
                                    const std::optional<Footprint>& planned = std::nullopt);

}  // namespace hone::cpu
