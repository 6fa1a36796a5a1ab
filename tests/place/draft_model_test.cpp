#include "engine/speculative/draft_model.h"

#include <gtest/gtest.h>

#include "backend/cpu/load.h"
#include "backend/made_up_model.h"
#include "graph/lone_sequence.h"

namespace hone {
namespace {

// It has recurrent state and a KV cache, and both must forget the drafts that were wrong.
TEST(DraftModel, ProposesWhatItsModelWouldWriteAfterTheRealTokens) {
  const MadeUpModel model;
  const EngineOptions options{.threads = 2, .tuning = Tuning::off};
  const auto runner = cpu::load_runner(model.graph, options);
  DraftModel draft(cpu::load_runner(model.graph, options), MadeUpModel::kVocabulary);
  const auto context = draft.make_context();
  std::mt19937 random;
  std::vector<Token> tokens = random_tokens(300, MadeUpModel::kVocabulary, random);

  for (int step = 0; step < 20; ++step) {
    LoneSequence fresh(*runner);
    std::span<float> logits = fresh.feed(tokens, 1)[0];
    for (int depth = 0; depth <= step % 4; ++depth) {
      const auto expected = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
      ASSERT_EQ(draft.propose(std::array{Proposer::Input{context.get(), tokens}})[0].token, expected) << step;
      logits = fresh.feed({&expected, 1}, 1)[0];
    }
    for (const Token token : random_tokens(1 + step % 3, MadeUpModel::kVocabulary, random))
      draft.note(*context, {}, tokens.emplace_back(token));
    EXPECT_EQ(draft.backlog({context.get(), tokens}), 1 + step % 3);
  }

  while (tokens.size() < 3 * DraftModel::kWindow) {
    for (const Token token : random_tokens(100, 2 * MadeUpModel::kVocabulary, random))
      draft.note(*context, {}, tokens.emplace_back(token));
    EXPECT_LT(draft.backlog({context.get(), tokens}).value_or(INT_MAX), DraftModel::kWindow / 2);
    EXPECT_LT(draft.propose(std::array{Proposer::Input{context.get(), tokens}})[0].token, MadeUpModel::kVocabulary);
  }
}

}  // namespace
}  // namespace hone
