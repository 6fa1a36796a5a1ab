#pragma once

#include "graph/operator.h"

namespace hone::op {

// () -> a later part of what a vision tower gave for the token, or zeros for text. DeepStack adds these to the stream.
struct ImageFeatures {
  int width = 0;
  int offset = 0;

  int64_t shape(Shapes& in) const {
    in.begin("an image's features", 0);
    in.within("the width", width, kMaxWidth);
    return width;
  }

  void reference(const ReferenceCall& call) const {
    if (call.token.image_row == nullptr) {
      std::ranges::fill(call.out, 0.0F);
    } else {
      std::copy_n(call.token.image_row + offset, width, call.out.begin());
    }
  }
};

}  // namespace hone::op
