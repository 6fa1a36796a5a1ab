#include "server/app/chat_prompt.h"

#include <algorithm>
#include <ranges>

#include "server/app/store.h"
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "text/characters.h"

namespace hone::app {
namespace {

Json as_chat_completion(const Json& message) {
  Json content = message["content"];
  if (message.contains("images")) {
    content = to_array(message["images"],
                       [](const Json& url) { return Json{{"type", "image_url"}, {"image_url", {{"url", url}}}}; });
    content.push_back({{"type", "text"}, {"text", message["content"]}});
  }
  return {{"role", message["role"]}, {"content", content}, {"reasoning_content", message.value("reasoning", Json())}};
}

Request request_for(const Chat& chat, std::span<const int> turns, const Lease& lease) {
  const Json options = read_settings();
  Json body{{"messages", Json::array()}, {"temperature", options.value("temperature", Json())}};
  if (options.value("reasoning", Json()) == false) body["reasoning_effort"] = "none";
  if (const std::string instructions = options.value("instructions", ""); !trim(instructions).empty())
    body["messages"].push_back({{"role", "system"}, {"content", instructions}});
  for (const int turn : turns) body["messages"].push_back(as_chat_completion(chat.messages[turn]));

  Exchange exchange = read_chat_completion(Field(body));
  exchange.request.cache_tag = chat.id;
  suit_to_model(exchange, lease);
  return std::move(exchange.request);
}

// `turns` is the number of messages after the system's.
Request without_first(Request request, int turns, int count) {
  std::vector<Message>& messages = std::get<Conversation>(request.prompt).messages;
  messages.erase(messages.end() - turns, messages.end() - turns + count);
  return request;
}

}  // namespace

ChatPrompt prompt_for(const Chat& chat, int question, const Lease& lease) {
  std::vector<int> turns;
  int left_out_before = 0;
  for (const int index : chat.branch_to(question)) {
    const Json& message = chat.messages[index];
    if (message.value("too_long", false) && !turns.empty()) {
      turns.pop_back();
    } else {
      turns.push_back(index);
      left_out_before = message.value("left_out", left_out_before);
    }
  }

  Request whole = request_for(chat, turns, lease);
  const auto count = static_cast<int>(turns.size());
  const int context = lease.engine->info().context;
  const auto fits = [&](int left_out, int tokens) {
    return lease.engine->count_tokens(without_first(whole, count, left_out)) <= tokens;
  };
  const int room = context - std::min(context / 8, 4096);  // the rest is for the reply
  if (count == 1 || fits(0, room)) return {std::move(whole)};

  // Each new cut costs the cached prefix. So the last one stays while it can, and a new one frees half of the context.
  int left_out = left_out_before;
  if (left_out == 0 || left_out >= count || !fits(left_out, room)) {
    const auto exchanges = std::views::iota(0, count / 2);
    const auto too_many = [&](int dropped) { return !fits(2 * dropped, context / 2); };
    left_out = 2 * static_cast<int>(std::ranges::partition_point(exchanges, too_many) - exchanges.begin());
  }
  return {without_first(std::move(whole), count, left_out), left_out};
}

}  // namespace hone::app
