#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/job.h"
#include "text/reply_grammar.h"
#include "text/reply_parser.h"
#include "text/text_settings.h"

namespace hone {

struct GuideRules {
  ReplyGrammars grammars;
  std::optional<int> reasoning_budget;
  bool no_calls = false;
  std::span<const Token> past_tags;  // the tokens that have a > before their last byte
  std::string budget_message;        // escaped
};

// Guided (constrained) decoding, for tool calls, JSON schemas and reasoning budgets. It follows the reply with a parser
// of its own, and applies a grammar only inside a call or an answer that has one, so prose costs almost nothing.
class Guide final : public Constraint {
 public:
  Guide(const TextSettings& text, std::shared_ptr<const ReplySetting> setting, GuideRules rules);

  void restrict(std::span<float> logits) override;
  void accept(Token token) override;

 private:
  using Place = ReplyParser::Place;

  void follow_grammar(std::span<float> logits);
  void choose_grammar();
  void force(const std::string& text);
  [[nodiscard]] bool budget_spent() const;

  const TextSettings& text_;
  std::shared_ptr<const ReplySetting> setting_;
  GuideRules rules_;
  ReplyParser parser_;

  std::optional<Matcher> matcher_;
  bool envelope_tried_ = false;  // a grammar has been set to this envelope,
  bool answer_tried_ = false;    // to the answer, and
  bool call_tried_ = false;      // to this call
  int calls_ended_ = 0;
  int reasoning_tokens_ = 0;
  bool reasoning_cut_ = false;
  std::deque<Token> forced_;
};

}  // namespace hone
