#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/speculative/estimates.h"
#include "engine/speculative/mtp_layer.h"
#include "engine/speculative/suffix_index.h"

namespace hone {

// Speculative decoding: drafts each sequence's next tokens, while that raises the expected tokens a second. A draft
// comes from n-gram lookup (what followed the same tokens earlier in the sequence) or from the model's MTP layer. No
// draft changes a reply: a token is accepted only if the sampler draws that very token.
class Drafter {
 public:
  // What is known of one sequence.
  class History {
   public:
    // Its last token, then the draft tokens.
    [[nodiscard]] std::span<const Token> draft() const { return draft_; }

   private:
    friend class Drafter;

    AcceptanceRate& lookup_rate(int matched);

    SuffixIndex index_;
    MtpLayer::Context context_;
    // By the match's length: 3, then up to 7, 15, 31 and beyond.
    std::array<AcceptanceRate, 5> lookup_rates_{AcceptanceRate(0.3), AcceptanceRate(0.5), AcceptanceRate(0.75),
                                                AcceptanceRate(0.88), AcceptanceRate(0.95)};
    // By the token's depth in the draft.
    std::array<AcceptanceRate, 4> mtp_rates_{AcceptanceRate(0.7), AcceptanceRate(0.65), AcceptanceRate(0.6),
                                             AcceptanceRate(0.55)};
    std::vector<Token> draft_;
    size_t unchecked_ = 0;  // the index in `draft_` of the next MTP token to verify, or 0
  };

  struct Decoder {
    History* history = nullptr;
    std::span<const Token> tokens;
    int most = 0;            // draft tokens
    double probability = 1;  // that the whole draft so far is accepted
  };

  // `mtp` may be null.
  explicit Drafter(MtpLayer* mtp) : mtp_(mtp) {}

  // Renews each decoder's draft, with at most `most` draft tokens in all.
  void draft(std::span<Decoder> decoders, int most);
  // After each token is sampled. `hidden` is the row that gave its logits, if the runner has it.
  void observe(History& history, std::span<const Token> tokens, std::span<const float> hidden);
  // After a step that only decoded.
  void record(int tokens, double seconds) { cost_.record(tokens, seconds); }
  void rest();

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
  void draft_by_mtp(Forecast& forecast);

  static constexpr double kPriorMtpCost = 0.1;

  MtpLayer* mtp_;
  StepCost cost_;
  double mtp_cost_ = kPriorMtpCost;  // an MTP run's time, as a fraction of a one-token step's
  std::vector<Decoder*> by_lookup_;
  std::vector<Decoder*> by_mtp_;
  std::vector<MtpLayer::Context*> contexts_;
};

}  // namespace hone
