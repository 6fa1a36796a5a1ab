#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/speculative/estimates.h"
#include "engine/speculative/proposer.h"
#include "engine/speculative/suffix_index.h"

namespace hone {

// Speculative decoding: drafts each sequence's next tokens, while that raises the expected tokens a second. A draft
// comes from n-gram lookup (what followed the same tokens earlier in the sequence) or from a Proposer. No
// draft changes a reply: a token is accepted only if the sampler draws that very token.
class Drafter {
 public:
  // Sequences that the proposer follows at once. With more, a step has too little room for drafts to pay.
  static constexpr int kMostContexts = 8;

  // What is known of one sequence.
  class History {
   public:
    // Its last token, then the draft tokens.
    [[nodiscard]] std::span<const Token> draft() const { return draft_; }

   private:
    friend class Drafter;

    AcceptanceRate& lookup_rate(int matched);
    AcceptanceRate& margin_rate(float margin);

    SuffixIndex index_;
    std::shared_ptr<Proposer::Context> context_;  // or null
    // By the match's length: 3, then up to 7, 15, 31 and beyond.
    std::array<AcceptanceRate, 5> lookup_rates_{AcceptanceRate(0.3), AcceptanceRate(0.5), AcceptanceRate(0.75),
                                                AcceptanceRate(0.88), AcceptanceRate(0.95)};
    // Of the proposer's tokens: all of them, and by their margin: under 1/2, then under 1, 2, 4 and beyond.
    AcceptanceRate proposal_rate_{0.7};
    std::array<AcceptanceRate, 5> margin_rates_{AcceptanceRate(0.35), AcceptanceRate(0.45), AcceptanceRate(0.6),
                                                AcceptanceRate(0.8), AcceptanceRate(0.95)};
    std::vector<Token> draft_;
    std::vector<Proposer::Proposal> unchecked_;  // the next first. The last may not be in the draft
    int sampled_ = 0;
  };

  struct Decoder {
    History* history = nullptr;
    std::span<const Token> tokens;
    int most = 0;            // draft tokens
    double probability = 1;  // that the whole draft so far is accepted
  };

  // `proposer` may be null.
  explicit Drafter(Proposer* proposer) : proposer_(proposer) {}

  // Renews each decoder's draft, with at most `most` draft tokens in all.
  void draft(std::span<Decoder> decoders, int most);
  // Before a sequence's token is sampled: gives it a context of the proposer's, if it has none and one is free.
  void follow(History& history);
  // After each token is sampled. `hidden` is the row that gave its logits, if the runner has it.
  // Safe from several threads, for different histories.
  void observe(History& history, std::span<const Token> tokens, std::span<const float> hidden) const;
  // After a step that only decoded.
  void record(int tokens, double seconds) { cost_.record(tokens, seconds); }
  void rest();
  // Before and after the model is loaded again.
  void suspend();
  void resume();

 private:
  // The step's expected tokens and time, with the drafts so far.
  struct Forecast {
    double tokens = 0;
    double seconds = 0;
    int room = 0;

    [[nodiscard]] double rate() const { return tokens / seconds; }
    // Adds a draft token, if there is room and it raises the rate.
    bool add(double probability, double cost);
  };

  void draft_by_lookup(Forecast& forecast);
  void draft_by_proposer(Forecast& forecast);
  [[nodiscard]] double catch_up_seconds(const Decoder& decoder) const;
  std::span<const Proposer::Proposal> propose(bool first);

  static constexpr double kPriorRunCost = 0.1;

  Proposer* proposer_;
  StepCost cost_;
  double run_cost_ = kPriorRunCost;  // of the proposer, as a fraction of a one-token step's time
  std::array<std::weak_ptr<Proposer::Context>, kMostContexts> contexts_;
  std::vector<Decoder*> by_lookup_;
  std::vector<Decoder*> by_proposer_;
  std::vector<Proposer::Input> inputs_;
};

}  // namespace hone
