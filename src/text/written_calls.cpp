#include "text/written_calls.h"

#include <fmt/format.h>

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

Replay::Replay(const WrittenCalls* written, std::vector<Message>& history) {
  if (written == nullptr) return;
  placeholder_ = random_id("written");
  for (Message& message : history) {
    std::optional<std::vector<Token>> tokens = written->recall(message);
    if (!tokens) continue;
    message.content = fmt::format("{}{}.", placeholder_, replies_.size());
    message.tool_calls.clear();
    replies_.push_back(std::move(*tokens));
  }
}

std::string_view Replay::split(std::string_view text,
                               const std::function<void(std::string_view, std::span<const Token>)>& read) const {
  for (size_t at = 0; !replies_.empty() && (at = text.find(placeholder_)) != std::string_view::npos;) {
    const size_t number = at + placeholder_.size();
    const size_t end = std::min(text.find('.', number), text.size() - 1);
    read(text.substr(0, at), replies_.at(std::stoul(std::string(text.substr(number, end + 1 - number)))));
    text.remove_prefix(end + 1);
  }
  return text;
}

std::string Replay::spelled_out(std::string text, const Tokenizer& tokenizer) const {
  if (replies_.empty()) return text;
  std::string whole;
  const std::string_view rest = split(text, [&](std::string_view before, std::span<const Token> tokens) {
    whole.append(before) += tokenizer.escape(tokenizer.decode(tokens));
  });
  return whole.append(rest);
}

}  // namespace hone
