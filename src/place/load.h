#pragma once

#include <climits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/gpu/load.h"
#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "place/card_set.h"
#include "place/layout.h"

namespace hone::place {

struct Loaded {
  std::unique_ptr<Runner> runner;
  std::optional<Layout> layout;  // unset if the CPU runs all of it
};

// For a model that can be loaded again later.
struct Reloading {
  int room = INT_MAX;              // tokens; it keeps room for more only where that costs no speed
  const Losses* losses = nullptr;  // null the first time
};

// Chooses devices, logs its plan and loads the model. A card that fails is tried without each of its features, and then
// left out with a warning, unless the options insist on it. `own_context` is the model's, for when the options name
// none.
Loaded load(const Graph& graph, const EngineOptions& options, int own_context = kLeastContext,
            const Opener& open = open_api, const Reloading& reloading = {});

// What gpu::load_runner is given for one stage.
struct GpuStage {
  Card card;
  Graph graph;
  gpu::Options options;
};

// The GPUs' stages under the plan that an engine would try first, for tuning them. It loads the CPU's experts.
std::vector<GpuStage> gpu_stages(const Graph& graph, const EngineOptions& options, int own_context = kLeastContext);

// Takes about a quarter of a second, and needs the CPU's kernel compiler.
Limits measure_cpu(int threads);

// The cards that the options allow, as if they were empty.
std::vector<Gpu> survey_gpus(const EngineOptions& options);

}  // namespace hone::place
