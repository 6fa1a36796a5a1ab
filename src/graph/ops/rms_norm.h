#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> weight * x / sqrt(mean(x^2) + epsilon), over each run of weight.size() elements.
struct RmsNorm {
  std::vector<float> weight;
  float epsilon = 0;

  int64_t shape(Shapes& in) const {
    in.begin("a norm", 1);
    in.divides("the weight's length", std::ssize(weight), in[0]);
    in.floats("the weight", weight, std::ssize(weight));
    in.require(epsilon > 0 && epsilon <= 1, "epsilon", epsilon);
    return in[0];
  }

  void reference(const ReferenceCall& call) const {
    const size_t size = weight.size();
    for (size_t first = 0; first < call.out.size(); first += size) {
      const In run = call.inputs[0].subspan(first, size);
      const double scale = 1 / std::sqrt(reference::dot(run, run) / static_cast<double>(size) + epsilon);
      for (size_t i = 0; i < size; ++i) call.out[first + i] = static_cast<float>(scale * run[i] * weight[i]);
    }
  }
};

}  // namespace hone::op
