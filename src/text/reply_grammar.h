#pragma once

#include <optional>
#include <string>

#include "text/grammar.h"
#include "text/reply_parser.h"

namespace hone {

struct ReplyGrammars {
  std::optional<Matcher> call;    // from just after a call's opening marker to its end; unset with no tools
  std::optional<Matcher> answer;  // how the answer must begin: with JSON or a call. Unset if it is free
  // In a format with channels, what a message's envelope may be: while the model may reason, and once it may not.
  std::optional<Matcher> envelope, envelope_after_reasoning;
};

// What an answer must satisfy: a JSON schema, or Lark rules that define `answer`, or neither.
struct AnswerForm {
  std::string json_schema;
  std::string rules;

  [[nodiscard]] bool empty() const { return json_schema.empty() && rules.empty(); }
};

// Relaxes, in `setting`, each parameter of a tool that is not strict whose schema cannot be enforced.
// Throws InvalidRequest for a strict tool's, and for `form`.
ReplyGrammars compile_reply_grammars(const GrammarCompiler& compiler, ReplySetting& setting, bool call_required,
                                     const AnswerForm& form);

}  // namespace hone
