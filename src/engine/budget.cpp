#include "engine/budget.h"

#include <algorithm>

#include "base/memory.h"
#include "base/spare_memory.h"
#include "engine/speculative/mtp_layer.h"

namespace hone {

RunnerLimits joint_limits(const Runner& runner, const MtpLayer* layer) {
  RunnerLimits limits = runner.limits();
  if (layer == nullptr) return limits;
  limits.weight_bytes += layer->weight_bytes();
  limits.scratch_bytes += layer->scratch_bytes(limits.step_outputs);
  return limits;
}

StateBudget state_budget(const RunnerLimits& limits, const EngineOptions& options) {
  const SystemMemory memory = system_memory();
  const size_t free =
      options.memory > 0 ? options.memory - std::min(options.memory, limits.weight_bytes) : spare_memory(memory);
  const size_t allowed =
      limits.state_room && options.memory == 0 ? SIZE_MAX : free - std::min(free, limits.scratch_bytes);
  const size_t room = limits.state_room.value_or(memory.total);
  return {std::min(allowed, room), std::min(allowed, std::max(room, limits.most_state_room))};
}

}  // namespace hone
