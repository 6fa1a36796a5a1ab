#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engine/speculative/drafter.h"

namespace hone {
namespace {

using Tokens = std::vector<Token>;

TEST(SuffixIndex, FindsTheLongestMatchUpToItsCertainty) {
  std::mt19937 random;
  Tokens tokens;
  SuffixIndex index;
  const auto matched = [&](size_t end) {
    return static_cast<int>(
        std::mismatch(tokens.rend() - static_cast<ptrdiff_t>(end), tokens.rend(), tokens.rbegin()).second -
        tokens.rbegin());
  };
  for (size_t source = 0; tokens.size() < 1500;) {
    for (auto left = 1 + random() % 3; left > 0; --left) {
      if (random() % 25 == 0) source = random() % (2 * tokens.size() + 1);
      tokens.push_back(source < tokens.size() ? tokens[source++] : static_cast<Token>(random() % 30));
      if (source >= tokens.size()) ++source;
    }
    index.follow(tokens);
    int longest = 0;
    for (size_t end = 1; end < tokens.size(); ++end) longest = std::max(longest, matched(end));
    const SuffixIndex::Match match = index.match();
    ASSERT_EQ(std::min(match.length, SuffixIndex::kCertain),
              longest < SuffixIndex::kShortest ? 0 : std::min(longest, SuffixIndex::kCertain));
    ASSERT_GE(matched(match.end), match.length);
  }
}

// Decodes `reply` on a made-up machine, where a step takes 1 and each further token `per_token`. Returns the speed-up.
double speed_up(Tokens tokens, const Tokens& reply, double per_token) {
  Drafter drafter(nullptr);
  Drafter::History history;
  double time = 0;
  for (auto next = reply.begin(); next != reply.end();) {
    Drafter::Decoder decoder{&history, tokens, static_cast<int>(reply.end() - next) - 1};
    drafter.draft({&decoder, 1}, 31);
    const std::span<const Token> drafts = history.draft().subspan(1);
    for (size_t place = 0; place == 0 || (place <= drafts.size() && drafts[place - 1] == tokens.back()); ++place) {
      tokens.push_back(*next++);
      drafter.observe(history, tokens, {});
    }
    const double seconds = 1 + per_token * static_cast<double>(drafts.size());
    drafter.record(static_cast<int>(drafts.size()) + 1, seconds);
    time += seconds;
  }
  return static_cast<double>(reply.size()) / time;
}

Tokens noise(size_t count, unsigned vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

TEST(Drafter, DraftsLongWhereAReplyCopies) {
  const Tokens file = noise(1000, 5000, 1);
  EXPECT_GT(speed_up(file, file, 0.15), 4.5);
  Tokens edited = file;
  for (size_t at = 40; at < edited.size(); at += 40) edited[at] = 5001;
  EXPECT_GT(speed_up(file, edited, 0.15), 2.2);
}

TEST(Drafter, DraftsNextToNothingWhereMatchesMislead) {
  for (const unsigned vocabulary : {6, 30, 5000}) {
    EXPECT_GT(speed_up(noise(4000, vocabulary, 1), noise(2000, vocabulary, 2), 0.4), 0.98) << vocabulary;
  }
}

TEST(Drafter, LearnsWhatATokenCosts) {
  for (const double per_token : {0.05, 0.6}) {
    StepCost cost;
    for (int step = 0; step < 300; ++step) cost.record(1 + step % 5, step == 100 ? 1000 : 1 + per_token * (step % 5));
    EXPECT_NEAR(cost.per_token(), per_token, 0.02);
    EXPECT_NEAR(cost.of(1), 1, 0.05);
  }
}

}  // namespace
}  // namespace hone
