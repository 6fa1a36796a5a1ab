#pragma once

#include <random>
#include <span>
#include <vector>

#include "graph/lone_sequence.h"

namespace hone::doctor {

// A deep sequence is made of this many distinct pages. Its tokens are kind * kPageTokens + the place in the page.
constexpr int kPageKinds = 4;
constexpr int kDeepVocabulary = kPageKinds * kPageTokens;

// A sequence of random tokens, which may start deep in a context without the cost of computing it. Only one page of
// each kind is computed, and the page table names each equally often, in a random order. A cache's contents are all
// that attention knows of the past, so every runner must then give the same rows.
class RandomSequence {
 public:
  // `depth` is 0, or at least kDeepVocabulary.
  RandomSequence(Runner& runner, int depth, std::mt19937& random);

  // The next tokens. With `drafted`, all but the first are drafts, and one more follows that is to be rejected. The
  // chunk lasts until the next call.
  Chunk extend(int count, int outputs, bool drafted);

  // From position 0. They do not include a rejected draft.
  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }

 private:
  [[nodiscard]] Token random_token();
  [[nodiscard]] std::vector<std::byte*> page_table(std::span<std::byte* const> computed) const;

  LoneSequence computed_;
  std::mt19937& random_;
  std::vector<int> kinds_;  // of the pages before the first that is the sequence's own
  std::vector<Token> tokens_;
  std::vector<Token> latest_;
  std::vector<std::byte*> pages_;
  std::vector<std::byte*> windows_;
};

}  // namespace hone::doctor
