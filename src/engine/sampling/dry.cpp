#include "engine/sampling/dry.h"

#include <cmath>

namespace hone {

Dry::Dry(const Job& job)
    : multiplier_(job.sampling.dry_multiplier.value_or(0)),
      base_(job.sampling.dry_base.value_or(1)),
      allowed_(job.sampling.dry_allowed_length.value_or(0)),
      window_(static_cast<size_t>(job.sampling.dry_penalty_last_n.value_or(-1))),
      spelling_(job.spelling) {
  if (spelling_) breakers_ = job.sampling.dry_sequence_breakers.value_or(breakers_);
  std::erase(breakers_, "");
  for (const Token token : std::span(job.prompt).last(std::min(window_, job.prompt.size()))) add(token);
}

void Dry::add(Token token) {
  latest_.push_front(token);
  if (latest_.size() > window_) latest_.pop_back();
  ++unbroken_;
  if (breakers_.empty()) return;

  const size_t old = tail_.size();
  tail_ += spelling_(token);
  size_t longest = 0;
  for (const std::string& breaker : breakers_) {
    if (tail_.find(breaker, old - std::min(old, breaker.size() - 1)) != std::string::npos) unbroken_ = 0;
    longest = std::max(longest, breaker.size());
  }
  tail_.erase(0, tail_.size() - std::min(longest, tail_.size()));
}

// The Z algorithm, in linear time: lengths_[k] is how far the text, read backwards from k tokens ago, equals the text
// read backwards from its end. The token that came next then would lengthen that repeat now.
void Dry::find_repeats() {
  repeats_.clear();
  const size_t size = latest_.size();
  if (size <= allowed_ || unbroken_ < allowed_) return;

  lengths_.assign(size, 0);
  size_t from = 0;  // the match that reaches furthest back is [from, to)
  size_t to = 0;
  for (size_t k = 1; k < size; ++k) {
    size_t& length = lengths_[k];
    if (k < to) length = std::min(lengths_[k - from], to - k);
    while (k + length < size && latest_[length] == latest_[k + length]) ++length;
    if (k + length > to) std::tie(from, to) = std::pair(k, k + length);
    if (length >= allowed_) repeats_.push_back({latest_[k - 1], static_cast<float>(std::min(length, unbroken_))});
  }

  // The longest repeat of each token counts.
  std::ranges::sort(repeats_, {}, [](const Candidate& one) { return std::pair(one.token, -one.value); });
  repeats_.erase(std::ranges::unique(repeats_, {}, &Candidate::token).begin(), repeats_.end());
  std::erase_if(repeats_, [this](const Candidate& one) { return is_breaker(one.token); });
  for (Candidate& one : repeats_) {
    constexpr float kMost = 1e30F;  // a logit must stay finite
    one.value = std::min(multiplier_ * std::pow(base_, one.value - static_cast<float>(allowed_)), kMost);
  }
}

float Dry::penalty(Token token) const {
  const auto found = std::ranges::lower_bound(repeats_, token, {}, &Candidate::token);
  return found != repeats_.end() && found->token == token ? found->value : 0;
}

bool Dry::is_breaker(Token token) const {
  return std::ranges::any_of(
      breakers_, [&](const std::string& breaker) { return spelling_(token).find(breaker) != std::string_view::npos; });
}

}  // namespace hone
