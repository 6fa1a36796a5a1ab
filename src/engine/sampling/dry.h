#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/sampling/candidates.h"

namespace hone {

// DRY ("don't repeat yourself") penalises a token that would lengthen a repeat of earlier text: by
// multiplier * base ^ (the repeat's length - allowed length). No repeat reaches back past a sequence breaker.
class Dry {
 public:
  explicit Dry(const Job& job);

  void add(Token token);
  // Call before the next two, once for each position.
  void find_repeats();
  // The tokens that are penalised, in their order, each with its penalty.
  [[nodiscard]] const Candidates& repeats() const { return repeats_; }
  [[nodiscard]] float penalty(Token token) const;

 private:
  [[nodiscard]] bool is_breaker(Token token) const;

  float multiplier_;
  float base_;
  size_t allowed_;
  size_t window_;
  std::vector<std::string> breakers_;
  std::function<std::string_view(Token)> spelling_;

  std::deque<Token> latest_;  // newest first
  std::string tail_;          // their last bytes, in which a breaker may have begun
  size_t unbroken_ = 0;       // tokens since the last breaker
  std::vector<size_t> lengths_;
  Candidates repeats_;
};

}  // namespace hone
