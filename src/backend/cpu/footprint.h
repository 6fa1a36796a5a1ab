#pragma once

#include <memory>

#include "backend/cpu/expert_stream.h"
#include "backend/cpu/program.h"

namespace hone::cpu {

// How a model is fitted into memory.
struct Footprint {
  int step_tokens = 1024;                 // with 256 experts and 8 used, 32 tokens for each
  std::shared_ptr<ExpertStream> experts;  // null if all stay in memory

  [[nodiscard]] std::optional<int> expert_slots() const {
    return experts ? std::optional(experts->slots()) : std::nullopt;
  }
};

int step_outputs(const Graph& graph, int step_tokens);

// For a model that the CPU runs alone. Streams experts only if the model would not fit otherwise, with room for a
// conversation.
Footprint choose_footprint(const Program& program, const EngineOptions& options);

}  // namespace hone::cpu
