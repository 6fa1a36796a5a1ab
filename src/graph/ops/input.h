#pragma once

#include "graph/operator.h"

namespace hone::op {

// () -> the row that the caller gives in Chunk::rows or, where a graph has several inputs, a part of it.
struct Input {
  int width = 0;
  int offset = 0;

  int64_t shape(Shapes& in) const {
    in.begin("the input", 0);
    in.within("the width", width, kMaxWidth);
    return width;
  }

  void reference(const ReferenceCall& call) const { std::copy_n(call.token.row + offset, width, call.out.begin()); }
};

}  // namespace hone::op
