#pragma once

#include "engine/speculative/proposer.h"
#include "models/predictor.h"

namespace hone {

// Runs a model's multi-token prediction (MTP) layer, which drafts the token after next.
//
// It attends only to the reply, and to at most kWindow tokens of that. So it costs nothing in prefill or in the prefix
// cache. It knows of earlier text only through the model's hidden states.
class MtpLayer final : public Proposer {
 public:
  static constexpr int kWindow = 1024;

  // `runner` runs the predictor's graph.
  MtpLayer(Predictor::Input input, std::unique_ptr<Runner> runner)
      : Proposer(std::move(runner)), input_(std::move(input)) {}

  [[nodiscard]] std::unique_ptr<Context> make_context() const override;
  [[nodiscard]] int most_drafts() const override { return 4; }
  [[nodiscard]] size_t scratch_bytes(int sequences) const override;

  void note(Context& context, std::span<const float> hidden, Token token) const override;
  [[nodiscard]] std::optional<int> backlog(const Input& input) const override;
  std::span<const Proposal> propose(std::span<const Input> inputs) override;

 private:
  struct Rows;

  [[nodiscard]] size_t width() const { return 2 * input_.hidden_norm.weight.size(); }
  void append_row(std::vector<float>& rows, std::span<const float> hidden, Token token) const;
  Chunk next_chunk(Rows& rows);

  Predictor::Input input_;
};

}  // namespace hone
