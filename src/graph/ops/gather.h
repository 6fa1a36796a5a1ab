#pragma once

#include "graph/operator.h"

namespace hone::op {

// (x) -> runs of its elements, in any order and any number of times. Each run of the result is the sum of `terms` runs
// of x.
struct Gather {
  int run = 0;            // elements
  std::vector<int> from;  // [run of the result][term]: a run of x
  int terms = 1;

  [[nodiscard]] int width() const { return static_cast<int>(from.size()) / terms * run; }

  int64_t shape(Shapes& in) const {
    in.begin("a gather", 1);
    in.divides("the run", run, in[0]);
    in.divides("the number of terms", terms, std::ssize(from));
    for (const int index : from) in.within("a run's number", index + 1, in[0] / run);
    in.within("the width", std::ssize(from) / terms * run, kMaxWidth);
    return width();
  }

  void reference(const ReferenceCall& call) const {
    using namespace reference;
    for (size_t index = 0; index < from.size() / terms; ++index) {
      std::vector<double> sums(run);
      for (const int term : row(std::span(from), index, terms)) accumulate(sums, 1, row(call.inputs[0], term, run));
      store(sums, row(call.out, index, run));
    }
  }
};

}  // namespace hone::op
