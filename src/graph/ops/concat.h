#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x0, x1, ...) -> their rows end to end.
struct Concat {
  int inputs = 0;

  int64_t shape(Shapes& in) const {
    in.begin("a concatenation", inputs);
    int64_t width = 0;
    for (int i = 0; i < inputs; ++i) width += in[i];
    in.within("the width", width, kMaxWidth);
    return width;
  }

  static void reference(const ReferenceCall& call) {
    auto out = call.out.begin();
    for (const In input : call.inputs) out = std::ranges::copy(input, out).out;
  }
};

}  // namespace hone::op
