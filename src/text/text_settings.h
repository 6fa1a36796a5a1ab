#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/request.h"
#include "text/infill.h"
#include "text/tokenizer.h"

namespace hone {

struct ModelFiles;

// What a model's files say about its text.
struct TextSettings {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::string chat_template;  // in Jinja
  std::string chat_error;     // why there is none, if so
  std::string bos_token;      // spellings, for the template
  std::string eos_token;
  std::vector<Token> stop_tokens;
  std::vector<Token> suppressed_tokens;  // never drawn
  std::optional<InfillTokens> infill;

  // For a request that has none of its own.
  Sampling sampling;  // every field but the seed is set
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  std::string system;

  std::vector<Message> messages;  // open every conversation, after its system text
};

// `chat_template`, unless empty, takes the place of the model's.
TextSettings read_text_settings(const ModelFiles& files, std::string_view chat_template = {});

}  // namespace hone
