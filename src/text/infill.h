#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>

#include "text/tokenizer.h"

namespace hone {

struct Prompt;

// The tokens with which a model was trained to fill in the middle (FIM).
struct InfillTokens {
  Token prefix = 0;
  Token suffix = 0;
  Token middle = 0;
  std::optional<Token> repository;  // before a project's name
  std::optional<Token> separator;   // before a file's
  std::vector<Token> ends;          // of the middle, besides the model's stop tokens
};

constexpr std::array<std::string_view, 4> kInfillPrefixes{"<|fim_prefix|>", "<fim_prefix>", "<｜fim▁begin｜>",
                                                          "▁<PRE>"};

// From a GGUF's keys, or else by their spellings.
std::optional<InfillTokens> find_infill_tokens(const nlohmann::json& metadata, const Tokenizer& tokenizer);

// In the order prefix, suffix, middle. If `infill.truncate`, it has at most `room` tokens.
Prompt infill_prompt(const Infill& infill, const InfillTokens& marks, const Tokenizer& tokenizer, int room);

}  // namespace hone
