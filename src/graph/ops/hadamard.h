#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> each run of `size` elements of signs * x, rotated by the normalised Hadamard matrix.
struct Hadamard {
  int size = 0;
  std::vector<float> signs;

  [[nodiscard]] int width() const { return static_cast<int>(signs.size()); }

  int64_t shape(Shapes& in) const {
    in.begin("a Hadamard rotation", 1);
    in.divides("the size", size, in[0]);
    in.require((size & (size - 1)) == 0, "the size, which must be a power of two,", size);
    in.floats("the list of signs", signs, in[0]);
    return in[0];
  }

  // The signs, over the root of the size.
  [[nodiscard]] std::vector<float> factors() const {
    std::vector<float> scaled = signs;
    for (float& sign : scaled) sign /= std::sqrt(static_cast<float>(size));
    return scaled;
  }

  void reference(const ReferenceCall& call) const {
    std::vector<double> x(signs.size());
    std::ranges::transform(call.inputs[0], factors(), x.begin(), std::multiplies<double>());
    for (size_t first = 0; first < x.size(); first += size)
      reference::walsh_hadamard(std::span(x).subspan(first, size));
    reference::store(x, call.out);
  }
};

}  // namespace hone::op
