#pragma once

#include "engine/speculative/proposer.h"

namespace hone {

// Runs a draft model. It reads only the first few tokens of a sequence and the last few hundred, and those only when it
// is asked for a draft. So it costs little however long the prompt is, and nothing in the prefix cache.
class DraftModel final : public Proposer {
 public:
  static constexpr int kWindow = 1024;  // the most tokens that it attends to

  // `vocabulary`: the tokens that both models have.
  DraftModel(std::unique_ptr<Runner> runner, int vocabulary) : Proposer(std::move(runner)), vocabulary_(vocabulary) {}

  [[nodiscard]] std::unique_ptr<Context> make_context() const override;
  [[nodiscard]] int most_drafts() const override { return kMostDrafts; }
  [[nodiscard]] size_t scratch_bytes(int sequences) const override;

  void note(Context& context, std::span<const float> hidden, Token token) const override;
  [[nodiscard]] std::optional<int> backlog(const Input& input) const override;
  std::span<const Proposal> propose(std::span<const Input> inputs) override;

 private:
  struct Window;

  Chunk catch_up(Window& window, std::span<const Token> tokens, size_t most_tokens);

  int vocabulary_;
};

}  // namespace hone
