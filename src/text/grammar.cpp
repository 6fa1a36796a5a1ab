#include "text/grammar.h"

#include <algorithm>
#include <limits>

namespace hone {
namespace {

constexpr float kForbidden = -std::numeric_limits<float>::infinity();
constexpr size_t kMaskBits = 32;

}  // namespace

Matcher Matcher::copy() const {
  return {glue::call("cannot copy a grammar", glue::hone_matcher_copy, matcher_.get()), tokens_};
}

void Matcher::restrict(std::span<float> logits, std::span<const Token> ends) {
  mask_.clear();
  glue::call("the schema or grammar is too complex to follow", glue::hone_matcher_mask, matcher_.get(),
             glue::sink(mask_));
  mask_.resize(std::max<size_t>(logits.size(), tokens_) / kMaskBits + 1);
  const auto set = [&](size_t token, bool allowed) {
    mask_[token / kMaskBits] &= ~(1U << token % kMaskBits);
    mask_[token / kMaskBits] |= (allowed ? 1U : 0U) << token % kMaskBits;
  };
  const bool complete = (mask_[tokens_ / kMaskBits] >> tokens_ % kMaskBits & 1) != 0;
  set(tokens_, false);
  for (const Token end : ends) set(end, complete);

  for (size_t first = 0; first < logits.size(); first += kMaskBits) {
    const uint32_t allowed = mask_[first / kMaskBits];
    const std::span<float> group = logits.subspan(first, std::min(kMaskBits, logits.size() - first));
    if (allowed == 0) {
      std::ranges::fill(group, kForbidden);
    } else if (allowed != ~0U) {
      for (size_t bit = 0; bit < group.size(); ++bit) group[bit] = (allowed >> bit & 1) != 0 ? group[bit] : kForbidden;
    }
  }
}

bool Matcher::accept(Token token) {
  const size_t word = token / kMaskBits;
  const bool offered = word < mask_.size() && (mask_[word] >> token % kMaskBits & 1) != 0;
  mask_.clear();
  std::string ignored;
  return token < tokens_ && (glue::hone_matcher_accept(matcher_.get(), token, glue::sink(ignored)) || offered);
}

bool Matcher::accept(std::string_view text) {
  std::string ignored;
  return text.empty() || glue::hone_matcher_accept_text(matcher_.get(), glue::slice(text), glue::sink(ignored));
}

void GrammarCompiler::build_tables() const {
  const std::scoped_lock lock(mutex_);
  if (compiler_) return;
  constexpr std::string_view kByNumber = "\xFF<token>";
  std::vector<glue::Text> tokens;
  for (Token token = 0; token < tokenizer_.size(); ++token) {
    const std::string_view bytes = tokenizer_.bytes(token);
    const bool by_number = tokenizer_.is_control(token) || std::ranges::count(markers_, token) > 0;
    const bool never_text = bytes.starts_with('\xFF');
    tokens.push_back(glue::slice(by_number ? kByNumber : bytes.substr(0, never_text ? 0 : bytes.size())));
  }
  tokens.push_back(glue::slice(kByNumber));
  compiler_.reset(glue::call("cannot constrain this model's tokens", glue::hone_compiler_new, glue::slice(tokens)));
}

Matcher GrammarCompiler::compile(std::string_view lark, bool users) const {
  build_tables();
  return {glue::call("cannot be enforced", glue::hone_matcher_new, compiler_.get(), glue::slice(lark), users),
          tokenizer_.size()};
}

}  // namespace hone
