#pragma once

#include <vector>

namespace hone::doctor {

using Logits = std::vector<std::vector<float>>;  // [position][token]

struct Distance {
  double divergence = 0;  // the mean of KL(base || subject), in nats
  double other_tops = 0;  // the fraction of positions with another top token
  bool agrees = false;
};

// Over the subject's positions, of which the base has at least as many. Throws if its logits are not finite.
Distance distance_from(const Logits& base, const Logits& subject);

}  // namespace hone::doctor
