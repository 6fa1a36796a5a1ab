#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "hone/request.h"

namespace hone {

constexpr float kGreedyBelow = 1e-5F;  // a temperature

struct Candidate {
  Token token = 0;
  float value = 0;  // a logit, or a weight
};
using Candidates = std::vector<Candidate>;

constexpr auto kLikelier = [](const Candidate& a, const Candidate& b) {
  return a.value > b.value || (a.value == b.value && a.token < b.token);
};

inline double total_weight(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.value;
  return total;
}

// Keeps the fewest likeliest candidates that weigh `mass` together, by halving rather than sorting.
inline void keep_nucleus(Candidates& candidates, double mass) {
  auto first = candidates.begin();  // all before it are in, and fall short
  auto last = candidates.end();     // all from it on are out
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, kLikelier);
    if (const double weight = total_weight({first, middle}); weight >= mass) {
      last = middle;
    } else {
      mass -= weight;
      first = middle;
    }
  }
  candidates.erase(last, candidates.end());
}

// The index at which the running sum of weights passes `point`, which is left as the distance into it.
template <class Range, class Weight = std::identity>
size_t locate(const Range& range, double& point, Weight weight_of = {}) {
  size_t last_possible = 0;
  for (size_t i = 0; i < range.size(); ++i) {
    const double weight = std::invoke(weight_of, range[i]);
    if (point < weight) return i;
    point -= weight;
    if (weight > 0) last_possible = i;
  }
  point = std::numeric_limits<double>::infinity();  // rounding has carried it past the end
  return last_possible;
}

}  // namespace hone
