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

// A small model that drafts tokens for the one that is loaded.
struct Companion {
  Graph graph;
  int sequences = 0;
  int tokens = 0;  // of state, for each
};

struct Loaded {
  std::unique_ptr<Runner> runner;
  std::optional<Layout> layout;  // unset if the CPU runs all of it
};

// For a model that can be loaded again later.
struct Reloading {
  int room = INT_MAX;                    // tokens; it keeps room for more only where that costs no speed
  const Losses* losses = nullptr;        // null the first time
  const Companion* companion = nullptr;  // it gets room on a GPU, unless that costs the model much
};

// Chooses devices, logs its plan and loads the model. A card that fails is tried without each of its features, and then
// left out with a warning, unless the options insist on it. `own_context` is the model's, for when the options name
// none.
Loaded load(const Graph& graph, const EngineOptions& options, int own_context = kLeastContext,
            const Opener& open = open_api, const Reloading& reloading = {});

// The GPUs' stages under the plan that an engine would try first, for tuning them. It loads the CPU's experts.
std::vector<GpuStage> gpu_stages(const Graph& graph, const EngineOptions& options, int own_context = kLeastContext);

// Likewise, for a card that another process has the model on. Each has only a sample of its layers, within the memory
// that is free, and results are stored for `whole`.
struct SampledStage : GpuStage {
  Graph whole;
};
std::vector<SampledStage> sampled_gpu_stages(const Graph& graph, const EngineOptions& options, int own_context);

// Takes about a quarter of a second, and needs the CPU's kernel compiler.
Limits measure_cpu(int threads);

// The cards that the options allow, as if they were empty.
std::vector<Gpu> survey_gpus(const EngineOptions& options);

}  // namespace hone::place
