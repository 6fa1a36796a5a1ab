#pragma once

#include "graph/runner.h"
#include "hone/options.h"

namespace hone {

class MtpLayer;

// The runner's, with the memory of the MTP layer, which may be null.
RunnerLimits joint_limits(const Runner& runner, const MtpLayer* layer);

// Bytes for state, with the weights loaded.
struct StateBudget {
  size_t now = 0;
  size_t most = 0;  // once Runner::reload has made all the room that it can
};
StateBudget state_budget(const RunnerLimits& limits, const EngineOptions& options);

}  // namespace hone
