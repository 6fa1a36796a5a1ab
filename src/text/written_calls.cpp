#include "text/written_calls.h"

#include <nlohmann/json.hpp>

#include "text/characters.h"
#include "text/request_json.h"

namespace hone {
namespace {

constexpr size_t kMostWrittenTokens = 1 << 21;

// The same however a client has spaced the arguments, or ordered their keys.
Digest meaning_of(const Message& message) {
  Digest meaning = digest(trim(message.content));
  for (const ToolCall& call : message.tool_calls) {
    const std::optional<Json> arguments = parse_object(call.arguments);
    meaning = digest(arguments ? to_text(nlohmann::json(*arguments)) : call.arguments, digest(call.name, meaning));
  }
  return meaning;
}

}  // namespace

// Under its first call's id, and also without, for clients that drop or replace the ids.
void WrittenCalls::remember(const Message& reply, const std::vector<Token>& tokens) {
  const Digest meaning = meaning_of(reply);
  const std::scoped_lock lock(mutex_);
  for (const Digest& key : {digest(reply.tool_calls.at(0).id, meaning), meaning}) {
    if (!replies_.emplace(key, tokens).second) continue;
    oldest_first_.push_back(key);
    held_ += tokens.size();
  }
  for (; held_ > kMostWrittenTokens; oldest_first_.pop_front())
    held_ -= replies_.extract(oldest_first_.front()).mapped().size();
}

std::optional<std::vector<Token>> WrittenCalls::recall(const Message& message) const {
  if (message.tool_calls.empty()) return std::nullopt;
  const Digest meaning = meaning_of(message);
  const std::scoped_lock lock(mutex_);
  for (const Digest& key : {digest(message.tool_calls[0].id, meaning), meaning}) {
    if (const auto found = replies_.find(key); found != replies_.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace hone
