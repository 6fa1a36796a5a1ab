#pragma once

#include <optional>

#include "backend/cpu/program.h"
#include "graph/runner.h"

namespace hone::cpu {

// How a model is fitted into memory.
struct Footprint {
  int step_tokens = 1024;           // with 256 experts and 8 used, 32 tokens for each
  std::optional<int> expert_slots;  // how many of a layer's experts stay in memory; unset: all, and none is streamed
};

int step_outputs(const Graph& graph, int step_tokens);

// Streams experts only if the model would not fit otherwise, with room for a conversation.
Footprint choose_footprint(const Program& program, const EngineOptions& options);

size_t expert_bytes(const Graph& graph);

// Throws unless this many bytes are free.
void require_free_memory(size_t bytes);

// Whether --memory, if it is set, has room for the weights, scratch and a short conversation.
bool has_room(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options);

// Throws for a --memory that is too small. It names a figure with room for the weights, scratch and a conversation.
[[noreturn]] void fail_over_budget(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options);

// Tells the user that experts are streamed, and what speed a disk that reads at this rate allows.
void announce_streaming(const Graph& graph, int slots, double bytes_per_second);

}  // namespace hone::cpu
