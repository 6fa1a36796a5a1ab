#pragma once

#include <memory>
#include <vector>

#include "graph/runner.h"

namespace hone::place {

// One runner made of several, each of which reads the rows that the one before it gives. `outside` has the bytes of
// weights and scratch that none of them counts, and the room for the whole chain's state.
std::unique_ptr<Runner> chain(std::vector<std::unique_ptr<Runner>> stages, const RunnerLimits& outside);

}  // namespace hone::place
