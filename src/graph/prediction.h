#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace hone {

// A row of logits, read as probabilities. The logits must outlive it.
struct Prediction {
  explicit Prediction(std::span<const float> logits) : logits(logits), top(std::ranges::max_element(logits)) {
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - *top);
    log_total = *top + std::log(total);
  }
  [[nodiscard]] bool finite() const { return std::isfinite(log_total); }
  [[nodiscard]] double log_probability(size_t token) const { return logits[token] - log_total; }
  [[nodiscard]] auto top_token() const { return top - logits.begin(); }

  std::span<const float> logits;
  std::span<const float>::iterator top;
  double log_total = 0;
};

// KL(base || subject), in nats.
inline double divergence(const Prediction& base, const Prediction& subject) {
  double sum = 0;
  for (size_t token = 0; token < base.logits.size(); ++token) {
    sum += std::exp(base.log_probability(token)) * (base.log_probability(token) - subject.log_probability(token));
  }
  return sum;
}

}  // namespace hone
