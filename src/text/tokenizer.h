#pragma once

#include <bitset>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hone/request.h"
#include "text/glue.h"
#include "text/vocabulary.h"

namespace hone {

// Safe from any number of threads.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  // The spelling of a control or added token gives that token. A text that is far longer than `context` tokens is not
  // read to its end: that throws ContextOverflow, with an estimate.
  [[nodiscard]] std::vector<Token> encode(std::string_view text, std::optional<int> context = {},
                                          bool escaped = false) const;
  // No spelling in it gives a control token.
  [[nodiscard]] std::vector<Token> encode_as_text(std::string_view text, std::optional<int> context = {}) const {
    return encode(escape(text), context, /*escaped=*/true);
  }
  // Puts the start token first, if the model wants one and it is not there.
  [[nodiscard]] std::vector<Token> with_start(std::vector<Token> tokens) const;

  // Marks a text so that, wherever a template puts it, `encode` with `escaped` finds no control token or tag in it.
  [[nodiscard]] std::string escape(std::string_view text) const;

  static std::string unescape(std::string_view text);

  // Not always whole characters. Empty for a token that the vocabulary lacks.
  [[nodiscard]] std::string_view bytes(Token token) const;
  // What a reply shows: the same, but nothing for a control token.
  [[nodiscard]] std::string_view shown(Token token) const { return is_control(token) ? "" : bytes(token); }
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

  // The control or added token with this spelling.
  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;
  [[nodiscard]] bool is_control(Token token) const { return has(token) && kinds_[token] == TokenKind::control; }
  [[nodiscard]] const std::vector<Token>& control_tokens() const { return control_tokens_; }
  [[nodiscard]] std::optional<Token> start_token() const { return start_; }
  [[nodiscard]] const Framing& framing() const { return framing_; }
  // Whether a text's first word is spelled with a space before it, as in SentencePiece.
  [[nodiscard]] bool pads_first_word() const { return space_prefix_; }
  [[nodiscard]] int size() const { return static_cast<int>(kinds_.size()); }

 private:
  using Whole = std::map<std::string, Token, std::less<>>;  // control and added tokens, by spelling
  enum class Position { first, after_token, after_cut };    // of plain text, in a prompt

  // An agent sends its whole history with every turn, so the tokens of long stretches are remembered.
  class Memo {
   public:
    bool recall(const std::string& text, std::vector<Token>& tokens);
    void remember(const std::string& text, std::span<const Token> tokens);

   private:
    std::mutex mutex_;
    std::unordered_map<std::string, std::vector<Token>> recent_, older_;
    size_t recent_bytes_ = 0;
  };

  [[nodiscard]] bool has(Token token) const { return token >= 0 && token < size(); }
  void index_tokens(const Vocabulary& vocabulary);
  // The longest control or added token that `text` begins with, or null.
  [[nodiscard]] const Whole::value_type* match(std::string_view text) const;
  [[nodiscard]] bool may_begin_markup(std::string_view text) const;
  // Stops soon after `tokens` passes `most`, and returns the bytes that are left unread.
  size_t append_plain(const std::string& text, size_t most, std::vector<Token>& tokens) const;
  [[nodiscard]] std::vector<Token> encode_part(std::string_view text, Position position) const;
  [[nodiscard]] size_t cut_part(std::string_view part, std::vector<Token>& tokens) const;

  std::vector<TokenKind> kinds_;
  bool byte_level_;
  bool space_prefix_;
  std::optional<Token> start_;
  Framing framing_;
  std::string bytes_;            // of all tokens, end to end
  std::vector<size_t> offsets_;  // into bytes_: one for each token, and the end
  std::vector<Token> control_tokens_;
  Whole whole_;
  std::bitset<256> whole_initials_;
  glue::Owned<glue::Encoder> encoder_;
  mutable Memo memo_;
};

}  // namespace hone
