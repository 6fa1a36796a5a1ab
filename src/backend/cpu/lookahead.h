#pragma once

#include "backend/cpu/calls.h"

namespace hone::cpu {

// Adds calls that guess each layer's experts while the layer before is still to be computed, by giving its router that
// layer's input. The residual stream changes little from one layer to the next, so most of the guess comes true.
void add_lookahead(const Program& program, const Weights& weights, Calls& calls);

}  // namespace hone::cpu
