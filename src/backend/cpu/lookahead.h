#pragma once

#include "backend/cpu/calls.h"

namespace hone::cpu {

// Adds calls that prefetch each layer's experts before the previous layer's are computed, by giving its router that
// layer's input. The residual stream changes little from one layer to the next, so most predictions are right.
void add_lookahead(const Program& program, const Weights& weights, Calls& calls);

}  // namespace hone::cpu
