// A piece is one row. The weight lists the runs, as floats.
#pragma once

#include "maths.h"

namespace hone::simd {

template <int kRun, int kRuns, int kTerms>
struct Gather {
  static void run(const NodeArguments& call, int first, int last) {
    for (int r = first; r < last; ++r) {
      FOR_ROLLED (int index = 0; index < kRuns; ++index) {
        const float* terms[kTerms];
        for (int t = 0; t < kTerms; ++t)
          terms[t] = call.inputs[0].at(r) + static_cast<int>(call.weights[0][index * kTerms + t]) * kRun;
        float* __restrict out = call.output.at(r) + index * kRun;
        for (int i = 0; i < kRun; ++i) {
          float sum = terms[0][i];
          for (int t = 1; t < kTerms; ++t) sum += terms[t][i];
          out[i] = sum;
        }
      }
    }
  }
};

}  // namespace hone::simd
