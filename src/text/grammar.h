#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "text/glue.h"
#include "text/tokenizer.h"

namespace hone {

// A position in a grammar. Copies go their own ways, but share tables: use them from one thread at a time.
class Matcher {
 public:
  Matcher(glue::Matcher* owned, int tokens) : matcher_(owned), tokens_(tokens) {}
  [[nodiscard]] Matcher copy() const;

  // Sets the logits of tokens that cannot come next to minus infinity. `ends` can come once the grammar is complete.
  void restrict(std::span<float> logits, std::span<const Token> ends);
  // False if the grammar forbids it; the matcher is then of no more use. If `restrict` has just allowed a token that
  // proves too complex to follow, the next `restrict` throws, so that no grammar lapses in silence.
  bool accept(Token token);
  bool accept(std::string_view text);

 private:
  glue::Owned<glue::Matcher> matcher_;
  int tokens_;
  std::vector<uint32_t> mask_;
};

// Compiles grammars in llguidance's Lark syntax. Its tables are built by the first use. Safe from several threads.
class GrammarCompiler {
 public:
  // Control tokens and `markers` match only by their numbers, never as text.
  GrammarCompiler(const Tokenizer& tokenizer, std::vector<Token> markers)
      : tokenizer_(tokenizer), markers_(std::move(markers)) {}

  // `users`: a user wrote it, so it may be ambiguous, and gets tighter limits.
  [[nodiscard]] Matcher compile(std::string_view lark, bool users = false) const;

 private:
  void build_tables() const;

  const Tokenizer& tokenizer_;
  std::vector<Token> markers_;
  mutable std::mutex mutex_;
  mutable glue::Owned<glue::Compiler> compiler_;
};

}  // namespace hone
