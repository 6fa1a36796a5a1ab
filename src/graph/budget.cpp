#include "graph/budget.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"

namespace hone {
namespace {

// Rounded up, where format_bytes rounds to the nearest tenth of its unit.
std::string format_at_least(size_t bytes) {
  double unit = 1;
  while (static_cast<double>(bytes) >= unit * kKiB) unit *= kKiB;
  return format_bytes(static_cast<size_t>(std::ceil(static_cast<double>(bytes) / unit * 10) / 10 * unit));
}

int within_context(int tokens, const EngineOptions& options) {
  return options.context > 0 ? std::min(tokens, options.context) : tokens;
}

}  // namespace

size_t system_reserve(const SystemMemory& memory) { return std::min(memory.total / 16, kGiB); }

size_t spare_memory(const SystemMemory& memory) {
  return memory.available - std::min(memory.available / 2, 2 * system_reserve(memory));
}

size_t usual_memory(const EngineOptions& options) {
  const size_t total = system_memory().total;
  return options.memory != 0 ? options.memory : total - std::min(total / 4, 6 * kGiB);
}

size_t spare_device_memory(size_t free, bool model_loaded) {
  return free - std::min(free / 4, (model_loaded ? 256 : 512) * kMiB);
}

size_t conversation_bytes(size_t page_bytes, size_t snapshot_bytes, int tokens) {
  constexpr size_t kSnapshots = 4;  // with the live state
  return (tokens / kPageTokens + 2) * page_bytes + kSnapshots * snapshot_bytes;
}

size_t conversation_bytes(const StateLayout& layout, int vocabulary, int tokens, const EngineOptions& options) {
  const size_t snapshot = layout.recurrent_bytes + layout.window_bytes() + sizeof(float) * vocabulary;
  return conversation_bytes(layout.page_bytes, snapshot, within_context(tokens, options));
}

StateBudget state_budget(const RunnerLimits& limits, const EngineOptions& options) {
  const SystemMemory memory = system_memory();
  const size_t allowed = options.memory > 0  ? left_of(options.memory, limits.weight_bytes + limits.scratch_bytes)
                         : limits.state_room ? SIZE_MAX
                                             : left_of(spare_memory(memory), limits.scratch_bytes);
  const size_t room = limits.state_room.value_or(memory.total);
  return {std::min(allowed, room), std::min(allowed, std::max(room, limits.most_state_room))};
}

void require_free_memory(size_t bytes) {
  const size_t available = system_memory().available;
  if (bytes > available) {
    fail(
        "the model needs {} but only {} of memory is free; close other programs, or choose a smaller model or "
        "quantisation",
        format_bytes(bytes), format_bytes(available));
  }
}

void require_budget(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options) {
  const auto memory_for = [&](int tokens) {
    return limits.weight_bytes + limits.scratch_bytes + conversation_bytes(layout, limits.vocabulary, tokens, options);
  };
  if (options.memory == 0 || memory_for(kShortestContext) <= options.memory) return;
  const std::string needed = format_at_least(memory_for(kContextBeforeStreaming));
  std::string typed = needed;
  std::erase(typed, ' ');
  fail(
      "the model needs {} but --memory allows {}; give --memory {}, which has room for {} tokens, or choose a smaller "
      "model or quantisation",
      needed, format_bytes(options.memory), typed, within_context(kContextBeforeStreaming, options));
}

}  // namespace hone
