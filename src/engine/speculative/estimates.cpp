#include "engine/speculative/estimates.h"

#include <algorithm>

namespace hone {
namespace {

constexpr double kDecayPerDraft = 1 - 1.0 / 64;
constexpr double kDecayPerStep = 1 - 1.0 / 256;

constexpr double kStepWeight = 1.0 / 32;
constexpr double kStall = 3;  // a step that takes longer than this many times its due was interrupted
// Where the steps' sizes hardly vary, a step is taken to cost as much as four tokens before its first.
constexpr double kPriorTokens = 4;
constexpr double kPriorVariance = 0.05;

}  // namespace

void AcceptanceRate::record(bool accepted) {
  accepted_ = accepted_ * kDecayPerDraft + (accepted ? 1 : 0);
  drafted_ = drafted_ * kDecayPerDraft + 1;
}

void AcceptanceRate::fade() {
  accepted_ *= kDecayPerStep;
  drafted_ *= kDecayPerStep;
}

void StepCost::record(int tokens, double seconds) {
  if (!measured_) {
    measured_ = true;
    tokens_ = tokens;
    seconds_ = seconds;
    return;
  }
  const double more_tokens = tokens - tokens_;
  const double more_seconds = std::min(seconds, kStall * of(tokens)) - seconds_;
  tokens_ += kStepWeight * more_tokens;
  seconds_ += kStepWeight * more_seconds;
  variance_ = (1 - kStepWeight) * (variance_ + kStepWeight * more_tokens * more_tokens);
  covariance_ = (1 - kStepWeight) * (covariance_ + kStepWeight * more_tokens * more_seconds);
}

double StepCost::per_token() const {
  const double prior = seconds_ / (kPriorTokens + tokens_);
  const double slope = (covariance_ + kPriorVariance * prior) / (variance_ + kPriorVariance);
  // Whatever the noise says, a token is never free, and a step always costs something of its own.
  return std::clamp(slope, 0.02 * seconds_ / tokens_, 0.9 * seconds_ / tokens_);
}

}  // namespace hone
