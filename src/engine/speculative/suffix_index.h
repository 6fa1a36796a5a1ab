#pragma once

#include <span>
#include <vector>

#include "hone/request.h"

namespace hone {

// N-gram (prompt) lookup: finds an earlier occurrence of a growing sequence's suffix. About eight bytes a token.
class SuffixIndex {
 public:
  static constexpr int kShortest = 3;
  static constexpr int kCertain = 32;  // no match is sought that is longer than this

  struct Match {
    int end = 0;     // the position after the occurrence, where a draft starts
    int length = 0;  // 0: there is none
  };

  // `tokens` continues those of the call before.
  void follow(std::span<const Token> tokens);
  [[nodiscard]] Match match() const { return match_; }

 private:
  int& latest(std::span<const Token> tokens, int end);

  // Ends whose last kShortest tokens hash alike form a chain, latest first. 0 closes it.
  std::vector<int> latest_;                                    // [hash]
  std::vector<int> earlier_ = std::vector<int>(kShortest, 0);  // [end]
  int size_ = 0;
  Match match_;
};

}  // namespace hone
