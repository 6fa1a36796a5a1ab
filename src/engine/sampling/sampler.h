#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "engine/job.h"
#include "engine/sampling/chain.h"
#include "engine/sampling/dry.h"

namespace hone {

// Chooses one sequence's tokens. A choice depends on the logits, the tokens so far, the seed and the position alone.
class Sampler {
 public:
  // Memory that samplers on one thread share, so that none allocates for a token.
  struct Scratch {
    Candidates candidates;
    Candidates weighed;
    std::vector<float> logits;
    std::vector<float> weights;
    std::vector<double> block_weights;
  };

  // An unset option is off; an unset temperature is 1, and an unset `repeat_last_n` is all. The job's logit bias must
  // name tokens of the vocabulary.
  explicit Sampler(const Job& job);

  // Changes `logits` and `maxima`. Throws if a logit is not a number, or if no token is allowed. `maxima`, from
  // Runner::maxima, only lets it skip blocks of logits: the choice is the same without them.
  update::Sampled sample(std::span<float> logits, int position, Scratch& scratch, std::span<float> maxima = {});

 private:
  struct Seen {
    Token token = 0;
    int times_sampled = 0;
    int times_recent = 0;
  };

  void adjust(std::span<float> logits, std::span<float> maxima) const;
  Token choose(std::span<const float> logits, std::span<const float> maxima, double random, Scratch& scratch) const;
  Token choose_by_chain(std::span<const float> logits, std::span<const float> maxima, int position, Scratch& scratch);
  [[nodiscard]] float penalised(SamplerStage stage, Candidate candidate) const;
  void remember(Token token);
  Seen& seen(Token token);

  float temperature_;
  int top_k_;
  float top_p_;
  float min_p_;
  float repetition_penalty_;
  size_t repeat_last_n_;
  float presence_penalty_;
  float frequency_penalty_;
  uint64_t seed_;
  std::optional<int> logprobs_;
  std::vector<Candidate> bias_;
  std::vector<Seen> seen_;    // in order of token; empty without penalties
  std::deque<Token> recent_;  // what the repetition penalty covers
  Constraint* constraint_;
  std::optional<Dry> dry_;
  std::optional<SamplerChain> chain_;                                                      // in place of `choose`
  std::vector<SamplerStage> first_penalties_{SamplerStage::penalties, SamplerStage::dry};  // before all else
  bool logprobs_after_sampling_;
};

}  // namespace hone
