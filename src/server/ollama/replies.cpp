// Ollama's protocol for replies: a JSON object a line, each of the shape of the whole.

#include <fmt/chrono.h>

#include <algorithm>
#include <map>
#include "server/attachments.h"
#include "server/common_fields.h"
#include "server/protocols.h"
#include "server/reply_limits.h"
#include "server/reply_writer.h"

namespace hone {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = ReplyPart::Kind;

class OllamaWriter final : public ReplyWriter {
 public:
  explicit OllamaWriter(bool chat) : ReplyWriter(""), chat_(chat) {}

  [[nodiscard]] const char* stream_type() const override { return "application/x-ndjson"; }
  void begin() override { submitted_ = Clock::now(); }
  void keep_alive() override { send_line(to_text(line({}))); }
  void fail(const ApiError& error) override { send_line(error.ollama_body()); }
  [[nodiscard]] Json whole() const override { return last(line(parts_)); }

 private:
  void extended(const ReplyPart& part, const std::string& piece) override {
    const ReplyPart fresh{part.kind, piece};
    if (part.kind != Kind::call) send_line(to_text(line({&fresh, 1})));
  }

  // Arguments are an object, so a call goes out whole.
  void closed(const ReplyPart& part) override {
    if (part.kind == Kind::call) send_line(to_text(line({&part, 1})));
  }

  void finished() override { send_line(to_text(last(line({})))); }

  [[nodiscard]] Json line(std::span<const ReplyPart> parts) const {
    std::string text;
    std::string thinking;
    Json calls = Json::array();
    for (const ReplyPart& part : parts) {
      if (part.kind != Kind::call) {
        (part.kind == Kind::text ? text : thinking) += part.text;
      } else if (const std::optional<Json> arguments = parse_object(part.text)) {  // else the limit cut it short
        const Json function{{"index", part.call_index}, {"name", part.name}, {"arguments", *arguments}};
        calls.push_back({{"id", part.call_id}, {"function", function}});
      }
    }
    Json body{{"model", model}, {"created_at", timestamp()}, {"done", false}};
    Json& said = chat_ ? (body["message"] = {{"role", "assistant"}}) : body;
    said[chat_ ? "content" : "response"] = text;
    if (!thinking.empty()) said["thinking"] = thinking;
    if (!calls.empty()) said["tool_calls"] = std::move(calls);
    return body;
  }

  [[nodiscard]] Json last(Json body) const {
    const ReplyStats& stats = reply->stats();
    const auto nanoseconds = [](auto time) {
      return std::chrono::duration_cast<std::chrono::nanoseconds>(time).count();
    };
    using Seconds = std::chrono::duration<double>;
    body.update(Json{{"done", true},
                     {"done_reason", end_.reason == FinishReason::length ? "length" : "stop"},
                     {"total_duration", nanoseconds(Clock::now() - arrived_)},
                     {"load_duration", nanoseconds(submitted_ - arrived_)},
                     {"prompt_eval_count", end_.usage.prompt_tokens},
                     {"prompt_eval_duration", nanoseconds(Seconds(stats.prefill_seconds))},
                     {"eval_count", end_.usage.completion_tokens},
                     // Clients divide by it.
                     {"eval_duration", std::max<int64_t>(nanoseconds(Seconds(stats.decode_seconds)), 1)}});
    return body;
  }

  bool chat_;
  Clock::time_point arrived_ = Clock::now();
  Clock::time_point submitted_;
};

Message read_ollama_message(const Field& field) {
  Message message = read_chat_message(field);
  message.reasoning = field["thinking"].text_or_empty();
  return message;
}

// Ollama's calls need no ids, and a result names only its tool. Templates pair the two by id or by order, so this gives
// each result its call's id, and its call's place among the turn's results.
void pair_results(std::vector<Message>& messages, const std::vector<Field>& fields) {
  for (size_t turn = 0; turn < messages.size(); ++turn) {
    std::vector<ToolCall>& calls = messages[turn].tool_calls;
    std::map<std::string, size_t> places;         // by id
    std::multimap<std::string, size_t> awaiting;  // by name
    for (size_t at = 0; at < calls.size(); ++at) {
      if (calls[at].id.empty()) calls[at].id = fmt::format("call{:05}{:04}", turn, at);
      places.emplace(calls[at].id, at);
      awaiting.emplace(calls[at].name, at);
    }
    size_t end = turn + 1;
    for (; !calls.empty() && end < messages.size() && messages[end].role == Role::tool; ++end) {
      if (!messages[end].tool_call_id.empty()) continue;
      const std::string name = (fields[end]["tool_name"] | fields[end]["name"]).text_or_empty();
      const auto named = awaiting.lower_bound(name);
      const bool known = named != awaiting.end() && named->first == name;
      const size_t at = known ? awaiting.extract(named).mapped() : end - turn - 1;
      if (at < calls.size()) messages[end].tool_call_id = calls[at].id;
    }
    std::ranges::stable_sort(std::span(messages).subspan(turn + 1, end - turn - 1), {}, [&](const Message& result) {
      const auto place = places.find(result.tool_call_id);
      return place == places.end() ? calls.size() : place->second;
    });
  }
}

// True or false, or a level.
void read_think(const Field& body, Conversation& conversation) {
  const Field think = body["think"];
  read_reasoning(body, think.is_text() ? think : body["reasoning_effort"], conversation);
  if (think && !think.is_text()) conversation.reasoning = think.flag();
  if (!think) return;
  Json variables = parse_object(conversation.template_arguments).value_or(Json::object());
  variables.emplace("enable_thinking", conversation.reasoning == true);  // the user has chosen, so it beats a setting
  conversation.template_arguments = to_text(variables);
}

Exchange exchange_of(const Field& body, decltype(Request::prompt) prompt, bool chat) {
  Exchange exchange{Request{std::move(prompt)}, std::make_unique<OllamaWriter>(chat)};
  read_generation(body["options"], exchange);
  read_limits(body, exchange);
  if (const Field format = body["format"]; format == "json") {
    limit_to_object(format, exchange);
  } else {
    limit_to_schema(format, exchange);
  }
  return exchange;
}

}  // namespace

Exchange read_ollama_chat(const Field& body) {
  Conversation conversation{.tool_choice = read_tool_choice(body)};
  const std::vector<Field> messages = body["messages"].items();
  for (const Field& message : messages) conversation.messages.push_back(read_ollama_message(message));
  pair_results(conversation.messages, messages);
  for (const Field& tool : body["tools"].items()) {
    conversation.tools.push_back(read_tool(tool["function"], tool["function"]["parameters"]));
  }
  read_think(body, conversation);
  Exchange exchange = exchange_of(body, std::move(conversation), true);
  exchange.unless_vision = check_new_attachments(body["messages"]);
  return exchange;
}

Exchange read_ollama_generate(const Field& body) {
  if (!body["template"].text_or_empty().empty()) body["template"].refuse("is not supported");
  if (body["context"].is_list() && !body["context"].json().empty()) {
    body["context"].refuse("is not supported; use /api/chat for a conversation");
  }
  std::string suffix = body["suffix"].text_or_empty();
  if (!body["images"].items().empty() && (body["raw"].flag() == true || !suffix.empty()))
    body["images"].refuse("cannot go with raw or a suffix");
  if (!suffix.empty())
    return exchange_of(
        body, Infill{body["prompt"].text_or_empty(), std::move(suffix), {}, body["truncate"].flag().value_or(true)},
        false);
  if (body["raw"].flag() == true) return exchange_of(body, body["prompt"].text_or_empty(), false);
  Conversation conversation;
  if (!body["system"].text_or_empty().empty())
    conversation.messages.push_back(read_content(Role::system, body["system"]));
  prepend_images(conversation.messages.emplace_back(read_content(Role::user, body["prompt"])), body["images"]);
  read_think(body, conversation);
  Exchange exchange = exchange_of(body, std::move(conversation), false);
  exchange.unless_vision = check_new_images(body["images"]);
  return exchange;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%FT%T}Z", std::chrono::floor<std::chrono::microseconds>(time));
}

}  // namespace hone
