#pragma once

namespace hone {

// A moving estimate of how often one kind of draft token is accepted.
class AcceptanceRate {
 public:
  constexpr explicit AcceptanceRate(double prior) : prior_(prior) {}

  [[nodiscard]] double probability() const { return (accepted_ + kPriorDrafts * prior_) / (drafted_ + kPriorDrafts); }
  void record(bool accepted);
  // Decays towards the prior, so that a kind of draft that was given up is tried again now and then.
  void fade();

 private:
  static constexpr double kPriorDrafts = 4;

  double prior_;
  double accepted_ = 0;
  double drafted_ = 0;
};

// The time of a decode step, as a linear function of its tokens, fitted to the latest steps.
class StepCost {
 public:
  void record(int tokens, double seconds);

  [[nodiscard]] bool measured() const { return measured_; }
  // Until a step has been measured, these two are right only in proportion.
  [[nodiscard]] double of(int tokens) const { return seconds_ + (tokens - tokens_) * per_token(); }
  [[nodiscard]] double per_token() const;

 private:
  bool measured_ = false;
  double tokens_ = 1;  // moving means
  double seconds_ = 1;
  double variance_ = 0;  // of the tokens
  double covariance_ = 0;
};

}  // namespace hone
