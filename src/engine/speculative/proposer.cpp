#include "engine/speculative/proposer.h"

#include <limits>
#include <utility>

namespace hone {

void Proposer::take(std::unique_ptr<Runner> runner) {
  runner_ = std::move(runner);
  if (!runner_) return;
  limits_ = runner_->limits();
  layout_ = runner_->state_layout();
}

std::span<const Proposer::Proposal> Proposer::run(int vocabulary) {
  proposals_.clear();
  for (const std::span<float> logits : runner_->run(chunks_)) {
    Token token = 0;
    float best = std::numeric_limits<float>::lowest();
    float second = best;
    for (Token other = 0; other < vocabulary; ++other) {
      if (!(logits[other] > second)) continue;
      if (logits[other] > best) token = other;
      second = logits[other] > best ? std::exchange(best, logits[other]) : logits[other];
    }
    proposals_.push_back({token, best - second});
  }
  return proposals_;
}

}  // namespace hone
