#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/hash.h"
#include "hone/request.h"
#include "text/tokenizer.h"

namespace hone {

// The tokens of the latest replies that made calls. A model whose template has no form for calls spaces and spells them
// as it likes, and a client sends back only their meaning. Written in any other way, they would miss the cache.
// Safe from several threads.
class WrittenCalls {
 public:
  void remember(const Message& reply, const std::vector<Token>& tokens);
  // Nothing unless the message still says what the reply did.
  [[nodiscard]] std::optional<std::vector<Token>> recall(const Message& message) const;

 private:
  mutable std::mutex mutex_;
  std::map<Digest, std::vector<Token>> replies_;
  std::deque<Digest> oldest_first_;
  size_t held_ = 0;  // tokens
};

// Takes remembered replies through a template, each as a placeholder that no user's text can hold.
class Replay {
 public:
  // Puts the placeholders into `history`. `written` may be null.
  Replay(const WrittenCalls* written, std::vector<Message>& history);

  // Gives `read` the text before each placeholder, and the tokens that it stands for. Returns the text after the last.
  std::string_view split(std::string_view text,
                         const std::function<void(std::string_view, std::span<const Token>)>& read) const;
  // With the replies' own text, escaped.
  [[nodiscard]] std::string spelled_out(std::string text, const Tokenizer& tokenizer) const;

 private:
  std::string placeholder_;  // a reply's number and a full stop follow it
  std::vector<std::vector<Token>> replies_;
};

}  // namespace hone
