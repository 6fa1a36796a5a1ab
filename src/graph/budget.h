#pragma once

#include "base/memory.h"
#include "graph/runner.h"
#include "hone/options.h"

// Who may take memory. Main memory and each GPU have one budget, and --memory bounds their sum. Weights and scratch
// draw on a budget first. The expert cache and the sequences' state divide the rest.
namespace hone {

// Tokens of context.
constexpr int kShortestContext = 512;           // with no room for this, a model is of no use
constexpr int kContextBeforeStreaming = 16384;  // experts are streamed sooner than leave room for fewer
// Beyond that context, state gets at most this fraction of what it divides with the expert cache.
constexpr double kStateFraction = 1.0 / 8;
constexpr int kFewestExpertSlots = 2;  // for each layer

constexpr size_t left_of(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

// What the system should have left for other programs. Below it, cached state is evicted.
size_t system_reserve(const SystemMemory& memory);
// The budget of main memory now, with a margin above that reserve.
size_t spare_memory(const SystemMemory& memory);
// What to count on in advance: --memory, or else all memory less room for an editor and a compiler.
size_t usual_memory(const EngineOptions& options);
// The budget of a GPU with this much free. Its driver keeps a reserve, half of which a model may use up as it loads.
size_t spare_device_memory(size_t free, bool model_loaded);

// The state of one sequence and its snapshots. A snapshot holds recurrent state, a sliding window and logits.
size_t conversation_bytes(size_t page_bytes, size_t snapshot_bytes, int tokens);
// Likewise, for at most the options' context.
size_t conversation_bytes(const StateLayout& layout, int vocabulary, int tokens, const EngineOptions& options);

// Bytes for state, with the weights loaded.
struct StateBudget {
  size_t now = 0;
  size_t most = 0;  // once Runner::reload has made all the room that it can
};
StateBudget state_budget(const RunnerLimits& limits, const EngineOptions& options);

// Throws unless this many bytes of main memory are free.
void require_free_memory(size_t bytes);
// Throws if --memory has no room for the weights, scratch and the shortest context. It names a figure that is enough.
void require_budget(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options);

}  // namespace hone
