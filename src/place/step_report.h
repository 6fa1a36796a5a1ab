#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "place/known_cards.h"
#include "place/load.h"

namespace hone::place {

// What a step does on a model's GPUs. Layers that are wholly on the CPU are not counted.
struct StepReport {
  gpu::StepSize step;
  std::string plan;
  gpu::StepCounts counts;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] nlohmann::ordered_json figures() const;
};

// For this machine's cards, at their measured limits.
StepReport report_step(std::span<const GpuStage> stages, const gpu::StepSize& step, int threads);
// For a card that need not be there, as an engine with these options would start on it.
StepReport report_step(const Graph& graph, const EngineOptions& options, int own_context, const KnownCard& card,
                       const gpu::StepSize& step);

}  // namespace hone::place
