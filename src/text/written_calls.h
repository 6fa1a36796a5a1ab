#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/hash.h"
#include "hone/request.h"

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

}  // namespace hone
