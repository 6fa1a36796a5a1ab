#include "engine/sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "graph/maxima.h"
#include "hone/error.h"

namespace hone {
namespace {

std::vector<float> random_logits(size_t count, float spread, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = std::normal_distribution<float>(3, spread)(random);
  return logits;
}

update::Sampled sample(Sampler& sampler, std::vector<float> logits, int position = 0) {
  static Sampler::Scratch scratch;
  return sampler.sample(logits, position, scratch);
}

// The textbook way: sort everything, in double precision.
std::vector<double> expected_shares(const std::vector<float>& logits, const Sampling& options) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return logits[i]; });
  if (*options.top_k > 0) order.resize(std::min<size_t>(*options.top_k, order.size()));
  const auto weight = [&](size_t i) { return std::exp(double{logits[i] - logits[order[0]]} / *options.temperature); };
  double total = 0;
  for (const size_t i : order) total += weight(i);
  std::vector<double> shares(logits.size());
  double kept = 0;
  for (const size_t i : order) {
    if ((kept > 0 && kept >= *options.top_p * total) || weight(i) < *options.min_p) break;
    kept += shares[i] = weight(i);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

TEST(Sampler, DrawsFromTheRightDistribution) {
  constexpr int kDraws = 4000;
  std::vector<float> logits = random_logits(603, 2.5, 1);
  std::fill(logits.begin() + 100, logits.begin() + 200, -INFINITY);
  logits.back() = 9;  // beyond the last whole vector
  for (const float temperature : {0.6F, 1.4F}) {
    for (const int top_k : {0, 1, 20, 550, 5000}) {
      for (const auto [top_p, min_p] : {std::pair{1.F, 0.F}, {0.8F, 0.F}, {0.F, 0.F}, {1.F, 0.05F}, {0.9F, 0.02F}}) {
        const Sampling options{.temperature = temperature, .top_k = top_k, .top_p = top_p, .min_p = min_p};
        SCOPED_TRACE(testing::Message() << temperature << ' ' << top_k << ' ' << top_p << ' ' << min_p);
        Sampler sampler({.sampling = options});
        std::vector<int> counts(logits.size());
        for (int position = 0; position < kDraws; ++position) ++counts[sample(sampler, logits, position).token];
        const std::vector<double> shares = expected_shares(logits, options);
        for (size_t i = 0; i < logits.size(); ++i) {
          const double mean = shares[i] * kDraws;
          ASSERT_NEAR(counts[i], mean, mean == 0 ? 0 : 4.5 * std::sqrt(mean) + 3) << "token " << i;
        }
      }
    }
  }
}

// By the definition: each earlier place where the text ended as it does now.
float slow_dry_penalty(const std::vector<Token>& text, Token next, size_t window, Token breaker) {
  const std::vector<Token> latest(text.rbegin(), text.rbegin() + static_cast<ptrdiff_t>(std::min(window, text.size())));
  size_t longest = 0;
  for (size_t ago = 1; ago < latest.size() && next != breaker; ++ago) {
    size_t length = 0;
    while (ago + length < latest.size() && latest[length] == latest[ago + length] && latest[length] != breaker)
      ++length;
    if (latest[ago - 1] == next) longest = std::max(longest, length);
  }
  return longest < 2 ? 0 : 0.5F * std::pow(1.5F, static_cast<float>(longest - 2));
}

TEST(Sampler, DryPenalisesEachRepeatByItsLength) {
  std::mt19937 random(1);
  for (const int window : {5, 40, -1}) {
    Dry dry({.sampling = {.dry_multiplier = 0.5,
                          .dry_base = 1.5,
                          .dry_allowed_length = 2,
                          .dry_penalty_last_n = window,
                          .dry_sequence_breakers = std::vector<std::string>{"\n"}},
             .spelling = [](Token token) { return token == 2 ? ".\n" : "a"; }});
    for (std::vector<Token> text; text.size() < 400;) {
      dry.add(text.emplace_back(random() % 20 == 0 ? 2 : random() % 2));
      dry.find_repeats();
      for (const Token next : {0, 1, 2, 3}) ASSERT_FLOAT_EQ(dry.penalty(next), slow_dry_penalty(text, next, window, 2));
    }
  }
}

// The mean, over many draws, of a measure of the probability that the model gave to each.
template <class Measure>
double mean_over_draws(const Sampling& options, bool after_sampling, const Measure& measure) {
  constexpr int kDraws = 2000;
  Sampler sampler({.sampling = options, .logprobs = 0, .logprobs_after_sampling = after_sampling});
  double sum = 0;
  for (int position = 0; position < kDraws; ++position)
    sum += measure(sample(sampler, random_logits(600, 2, position), position).logprob);
  return sum / kDraws;
}

TEST(Sampler, MirostatAndAdaptivePFollowTheirTargets) {
  for (const int version : {1, 2}) {
    const Sampling options{.mirostat = version, .mirostat_tau = 3, .mirostat_eta = 0.1};
    EXPECT_NEAR(mean_over_draws(options, true, [](float logprob) { return -logprob / std::numbers::ln2; }), 3, 0.1);
  }
  const Sampling options{.top_k = 4,
                         .adaptive_target = 0.35,
                         .adaptive_decay = 0.9,
                         .samplers = std::vector{SamplerStage::top_k, SamplerStage::adaptive_p}};
  Sampling lower = options;
  lower.adaptive_target = 0.1;
  const auto probability = [](float logprob) { return std::exp(logprob); };
  EXPECT_GT(mean_over_draws(options, false, probability), 1.3 * mean_over_draws(lower, false, probability));
}

TEST(Sampler, GreedyTakesTheFirstOfEquals) {
  std::vector<float> logits(1000, 1);
  logits[700] = logits[300] = logits[999] = 2;
  Sampler sampler({.sampling = {.temperature = 0}});
  EXPECT_EQ(sample(sampler, logits).token, 300);
}

TEST(Sampler, AChoiceDependsOnSeedAndPositionAlone) {
  const std::vector<float> flat(100000, 0);
  Sampler used({.sampling = {.seed = 1}});
  const Token at_five = sample(used, flat, 5).token;
  EXPECT_NE(sample(used, flat, 6).token, at_five);
  EXPECT_EQ(sample(used, flat, 5).token, at_five);
  Sampler other({.sampling = {.seed = 2}});
  for (const int position : {4, 5, 6}) EXPECT_NE(sample(other, flat, position).token, at_five);
}

TEST(Sampler, LogprobsAreTheModelsOwn) {
  const std::vector<float> logits = random_logits(248320, 4, 2);
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  Sampler sampler({.sampling = {.temperature = 0.3F, .logit_bias = {{7, 100}}}, .logprobs = 5});
  const update::Sampled sampled = sample(sampler, logits);
  EXPECT_EQ(sampled.token, 7);
  EXPECT_NEAR(sampled.logprob, logits[7] - std::log(total), 1e-5);
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  ASSERT_EQ(sampled.top.size(), 5);
  for (size_t i = 0; i < 5; ++i) {
    EXPECT_EQ(logits[sampled.top[i].first], sorted[i]);
    EXPECT_NEAR(sampled.top[i].second, sorted[i] - std::log(total), 1e-5);
  }
}

std::vector<Token> greedy(Sampling options, const std::vector<float>& logits, int count) {
  options.temperature = 0;
  Sampler sampler({.prompt = {0, 0}, .sampling = options});
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = sample(sampler, logits).token;
  return tokens;
}

TEST(Sampler, OnlyTheRepetitionPenaltyCountsThePrompt) {
  using Tokens = std::vector<Token>;
  EXPECT_EQ(greedy({.repetition_penalty = 2}, {4, 3, 2.5}, 4), (Tokens{1, 2, 0, 0}));
  EXPECT_EQ(greedy({.repetition_penalty = 2}, {-2, -3, -5}, 2), (Tokens{1, 0}));
  EXPECT_EQ(greedy({.presence_penalty = 1.2F}, {4, 3, 2.5}, 4), (Tokens{0, 1, 0, 0}));
  EXPECT_EQ(greedy({.frequency_penalty = 0.6F}, {4, 3, 2.5}, 5), (Tokens{0, 0, 1, 0, 2}));
}

TEST(Sampler, TheRepetitionPenaltyCoversOnlyTheLatestTokens) {
  using Tokens = std::vector<Token>;
  const std::vector<float> logits{4, 3, 2.5};
  EXPECT_EQ(greedy({.repetition_penalty = 2, .repeat_last_n = 0}, logits, 3), (Tokens{0, 0, 0}));
  EXPECT_EQ(greedy({.repetition_penalty = 2, .repeat_last_n = 1}, logits, 4), (Tokens{1, 0, 1, 0}));
  EXPECT_EQ(greedy({.repetition_penalty = 2, .repeat_last_n = 2}, logits, 5), (Tokens{1, 2, 0, 1, 2}));
  EXPECT_EQ(greedy({.repetition_penalty = 2, .repeat_last_n = -1}, logits, 5), (Tokens{1, 2, 0, 0, 0}));
  EXPECT_EQ(greedy({.repetition_penalty = 2, .frequency_penalty = 2, .repeat_last_n = 1}, logits, 4),
            (Tokens{1, 0, 2, 0}));
}

TEST(Sampler, RefusesLogitsThatAllowNoChoice) {
  for (const Sampling& options :
       {Sampling{.temperature = 0}, Sampling{.top_k = 20}, Sampling{.top_p = 0.9F}, Sampling{}}) {
    Sampler sampler({.sampling = options});
    EXPECT_THROW(sample(sampler, std::vector(100, -INFINITY)), Error);
    for (const float bad : {NAN, INFINITY}) {
      for (const size_t where : {0, 50, 99}) {
        std::vector<float> logits = random_logits(100, 1, 3);
        logits[where] = bad;
        EXPECT_THROW(sample(sampler, logits), Error);
      }
    }
    std::vector<float> one_allowed(100, -INFINITY);
    one_allowed[41] = -1e30F;
    EXPECT_EQ(sample(sampler, one_allowed).token, 41);
  }
}

TEST(Sampler, ExtremeOptionsStillChooseAnAllowedToken) {
  std::vector<float> logits(300, -INFINITY);
  logits[10] = 5;
  logits[290] = 4;
  for (const float temperature : {1e-30F, 2e-5F, 1e30F}) {
    for (const float top_p : {0.F, 0.5F, 1.F}) {
      for (const float min_p : {0.F, 1e-40F, 1.F}) {
        Sampler sampler({.sampling = {.temperature = temperature, .top_p = top_p, .min_p = min_p}});
        for (int position = 0; position < 20; ++position) {
          EXPECT_TRUE(std::isfinite(logits[sample(sampler, logits, position).token]));
        }
      }
    }
  }
}

TEST(Sampler, MaximaChangeNoChoice) {
  std::mt19937 random;
  const auto pick = [&](std::initializer_list<float> values) { return values.begin()[random() % values.size()]; };
  Sampler::Scratch scratch;
  for (int trial = 0; trial < 300; ++trial) {
    Job job{.prompt = {1, 500, 1000}, .logprobs = trial % 3 == 0 ? std::optional(3) : std::nullopt};
    job.sampling.temperature = pick({0, 0.7F, 1});
    job.sampling.top_k = static_cast<int>(pick({0, 1, 20}));
    job.sampling.top_p = pick({1, 0.9F});
    job.sampling.min_p = pick({0, 0.05F});
    job.sampling.repetition_penalty = pick({1, 0.3F, 1.5F});
    job.sampling.presence_penalty = pick({0, -6, 2});
    job.sampling.logit_bias = {{static_cast<Token>(random() % 1001), pick({-100, 0, 8})}};
    Sampler plain(job);
    Sampler helped(job);
    for (int position = 0; position < 8; ++position) {
      std::vector<float> logits = random_logits(1001, 2, random());
      for (float& logit : logits) logit = trial % 2 == 0 ? std::round(logit) : logit;  // ties
      std::vector<float> maxima = maxima_of(logits);
      const update::Sampled expected = sample(plain, logits, position);
      const update::Sampled found = helped.sample(logits, position, scratch, maxima);
      ASSERT_EQ(found.token, expected.token) << trial;
      ASSERT_EQ(found.top, expected.top);
    }
  }
  std::vector<float> logits = random_logits(1001, 2, 1);
  logits[700] = NAN;
  std::vector<float> maxima = maxima_of(logits);
  EXPECT_THROW(Sampler(Job{}).sample(logits, 0, scratch, maxima), Error);
}

}  // namespace
}  // namespace hone
