#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hone/request.h"

namespace hone {

enum class TokenKind : uint8_t {
  normal,
  added,    // cut out of a text before the merges run
  control,  // likewise, and a reply never shows it
  unused,
};

// The tokens that an embedding model or a reranker wants around a text, or a pair of them.
struct Framing {
  std::vector<Token> before;
  std::vector<Token> between;
  std::vector<Token> after;
  bool segments = false;  // the second text of a pair has a token type of its own
};

// A BPE, WordPiece or Unigram tokenizer as its file describes it.
struct Vocabulary {
  std::vector<std::string> spellings;  // by token
  std::vector<TokenKind> kinds;
  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<double> scores;  // Unigram's, by token
  bool byte_level = true;      // GPT-2's spelling of bytes; otherwise SentencePiece's
  bool space_prefix = false;   // a text's first word is spelled with a space before it
  std::string settings;  // a tokenizer.json with no tokens: the normalizer, the pre-tokenizer and the model's options
  std::optional<Token> start;  // begins every plain prompt
  Framing framing;
};

Vocabulary vocabulary_from_gguf(const nlohmann::json& metadata);
Vocabulary vocabulary_from_json(const nlohmann::json& tokenizer, bool lower_case = false);

}  // namespace hone
