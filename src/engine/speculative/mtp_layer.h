#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/lone_sequence.h"
#include "models/predictor.h"

namespace hone {

// Runs a model's multi-token prediction (MTP) layer, which drafts the token after next.
//
// It attends only to the reply, and to at most kWindow tokens of that. So it costs nothing in prefill or in the prefix
// cache. It knows of earlier text only through the model's hidden states.
class MtpLayer {
 public:
  static constexpr int kWindow = 1024;

  // Its inputs and KV cache for one sequence.
  class Context {
   public:
    [[nodiscard]] bool ready() const { return !unread_.empty(); }

   private:
    friend class MtpLayer;

    std::vector<float> unread_;     // rows of input
    int position_ = 0;              // of the first of them
    int depth_ = 0;                 // tokens drafted since the last `note`
    std::vector<float> draft_row_;  // the input row for the next draft token
    std::optional<LoneSequence> state_;
  };

  // `runner` runs the predictor's graph.
  MtpLayer(Predictor::Input input, std::unique_ptr<Runner> runner)
      : input_(std::move(input)), runner_(std::move(runner)) {}

  // The most memory that it takes, for this many sequences.
  [[nodiscard]] size_t scratch_bytes(int sequences) const;
  [[nodiscard]] size_t weight_bytes() const { return runner_->limits().weight_bytes; }

  // `token` was drawn from the logits that `hidden` gave.
  void note(Context& context, std::span<const float> hidden, Token token) const;
  // The next draft token for each context. A context must be `ready` when its draft starts.
  std::span<const Token> predict(std::span<Context* const> contexts);
  void rest() { runner_->rest(); }

 private:
  [[nodiscard]] size_t width() const { return 2 * input_.hidden_norm.weight.size(); }
  void append_row(std::vector<float>& rows, std::span<const float> hidden, Token token) const;
  Chunk next_chunk(Context& context);

  Predictor::Input input_;
  std::unique_ptr<Runner> runner_;
  std::vector<Chunk> chunks_;
  std::vector<Token> drafts_;
};

}  // namespace hone
