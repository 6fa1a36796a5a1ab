#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> only the rows whose logits were asked for. What follows has no state, and reads nothing from before it.
struct KeepOutputs {
  static int64_t shape(Shapes& in) {
    in.begin("the choice of outputs", 1);
    return in[0];
  }

  static void reference(const ReferenceCall& call) { std::ranges::copy(call.inputs[0], call.out.begin()); }
};

}  // namespace hone::op
