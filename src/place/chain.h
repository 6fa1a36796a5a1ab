#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/expert_stream.h"
#include "graph/runner.h"

namespace hone::place {

// One runner made of several, each of which reads the rows that the one before it gives. `outside` has the bytes of
// weights and scratch that none of them counts, and the room for the whole chain's state. `experts` serves them all,
// or is null.
std::unique_ptr<Runner> chain(std::vector<std::unique_ptr<Runner>> stages, const RunnerLimits& outside,
                              std::shared_ptr<const cpu::ExpertStream> experts = nullptr);

}  // namespace hone::place
