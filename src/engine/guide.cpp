#include "engine/guide.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "hone/error.h"

namespace hone {
namespace {

constexpr float kForbidden = -std::numeric_limits<float>::infinity();

void forbid(std::span<float> logits, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (std::cmp_less(token, logits.size())) logits[token] = kForbidden;
  }
}

// `tokens` are in ascending order.
void allow_only(std::span<float> logits, std::span<const Token> tokens) {
  size_t from = 0;
  for (const size_t token : tokens) {
    if (token >= logits.size()) break;
    std::ranges::fill(logits.subspan(from, token - from), kForbidden);
    from = token + 1;
  }
  std::ranges::fill(logits.subspan(from), kForbidden);
}

}  // namespace

Guide::Guide(const TextSettings& text, std::shared_ptr<const ReplySetting> setting, GuideRules rules)
    : text_(text), setting_(std::move(setting)), rules_(std::move(rules)), parser_(setting_) {
  choose_grammar();
}

void Guide::restrict(std::span<float> logits) {
  if (!forced_.empty()) return allow_only(logits, {&forced_.front(), 1});
  if (setting_->one_call && calls_ended_ > 0 && !text_.stop_tokens.empty())
    return allow_only(logits, text_.stop_tokens);
  const ReplyFormat& format = setting_->format;
  if (rules_.no_calls && format.call_open.token) forbid(logits, {&*format.call_open.token, 1});
  if (rules_.grammars.answer && parser_.reasoning()) forbid(logits, text_.stop_tokens);
  if (reasoning_cut_ && format.reasoning_open.token) forbid(logits, {&*format.reasoning_open.token, 1});
  if (format.has_channels() && parser_.place() < Place::envelope) {
    // Only the end of a message may lead to an envelope, so that each is held to its grammar from the start.
    for (const Token& token : format.tokens()) {
      if (token != format.channels.end.token) forbid(logits, {&token, 1});
    }
  }
  if (!matcher_) return;

  if (parser_.in_free_text()) {
    // This is most of a long call. The grammar would allow all else, but take milliseconds to say so.
    const Token end = format.call.value_end.token.value_or(0);
    const bool may_end = parser_.awaits_value_token() && std::cmp_less(end, logits.size());
    const float end_logit = may_end ? logits[end] : 0;
    forbid(logits, text_.tokenizer->control_tokens());
    forbid(logits, text_.stop_tokens);
    forbid(logits, format.tokens());
    if (may_end) logits[end] = end_logit;
    if (format.call.value_end.token || !parser_.near_value_end()) return;
    for (const Token& token : rules_.past_tags) {
      if (parser_.overruns_value(text_.tokenizer->bytes(token))) forbid(logits, {&token, 1});
    }
  } else {
    follow_grammar(logits);
  }
}

void Guide::follow_grammar(std::span<float> logits) {
  const Token opener = setting_->format.reasoning_open.token.value_or(0);
  const bool may_reason = parser_.place() == Place::start && setting_->format.reasoning_open.token &&
                          rules_.reasoning_budget != 0 && std::cmp_less(opener, logits.size());
  const float opener_logit = may_reason ? logits[opener] : 0;
  try {
    matcher_->restrict(logits, text_.stop_tokens);
  } catch (const Error&) {
    if (rules_.grammars.answer || std::ranges::any_of(setting_->tools, &Signature::strict)) throw;
    matcher_.reset();
  }
  if (may_reason) logits[opener] = opener_logit;
}

void Guide::accept(Token token) {
  if (!forced_.empty()) forced_.pop_front();
  const bool in_envelope = parser_.place() == Place::envelope;
  parser_.read(token, text_.tokenizer->shown(token));
  if (matcher_ && (!matcher_->accept(token) || parser_.irregular())) matcher_.reset();

  if (parser_.calls() > calls_ended_ && parser_.place() <= Place::header) {
    calls_ended_ = parser_.calls();
    matcher_.reset();
    call_tried_ = false;
    rules_.grammars.answer.reset();
  }

  const Phrases& phrases = setting_->format.phrases;
  if (in_envelope != (parser_.place() == Place::envelope)) {
    matcher_.reset();
    envelope_tried_ = false;
    if (!in_envelope && (calls_ended_ == 0 || !setting_->one_call)) force(phrases.next_part);
  }

  if (parser_.reasoning()) ++reasoning_tokens_;
  if (parser_.place() == Place::reasoning && budget_spent() && forced_.empty()) {
    reasoning_cut_ = true;
    force(rules_.budget_message + phrases.close_reasoning);
  }
  choose_grammar();
}

void Guide::force(const std::string& text) {
  const std::vector<Token> tokens = text_.tokenizer->encode(text, {}, /*escaped=*/true);
  forced_.assign(tokens.begin(), tokens.end());
}

bool Guide::budget_spent() const { return rules_.reasoning_budget && reasoning_tokens_ >= *rules_.reasoning_budget; }

void Guide::choose_grammar() {
  const Place place = parser_.place();
  if (place < Place::header) call_tried_ = false;
  if (parser_.reasoning()) answer_tried_ = false;
  if (matcher_ || parser_.irregular()) return;

  const bool channels = setting_->format.has_channels();
  if (place == Place::envelope) {
    const auto& envelope = budget_spent() ? rules_.grammars.envelope_after_reasoning : rules_.grammars.envelope;
    if (envelope && forced_.empty() && !std::exchange(envelope_tried_, true)) matcher_ = envelope->copy();
    return;
  }
  if (rules_.grammars.answer && (channels ? place == Place::answer : !parser_.reasoning()) && !answer_tried_) {
    answer_tried_ = true;
    matcher_ = rules_.grammars.answer->copy();
    return;
  }
  // In reasoning, and where calls have no marker, only a whole header shows that a call is meant.
  const bool marked = place == Place::header && !parser_.reasoning() && !parser_.unopened_call() &&
                      (channels || !setting_->format.call_open.empty());
  if (rules_.grammars.call && !call_tried_ && (marked || parser_.arguments_open())) {
    call_tried_ = true;
    matcher_ = rules_.grammars.call->copy();
    if (!matcher_->accept(parser_.call_start())) matcher_.reset();
  }
}

}  // namespace hone
