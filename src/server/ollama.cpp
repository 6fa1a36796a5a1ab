// Ollama's protocol for replies: a JSON object a line, each of the shape of the whole.

#include <fmt/chrono.h>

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
  void opened(const ReplyPart& /*part*/) override {
    if (!first_token_) first_token_ = Clock::now();
  }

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
    const Clock::time_point now = Clock::now();
    const Clock::time_point first = first_token_.value_or(now);
    const auto nanoseconds = [](Clock::duration time) { return std::chrono::nanoseconds(time).count(); };
    body.update(Json{{"done", true},
                     {"done_reason", end_.reason == FinishReason::length ? "length" : "stop"},
                     {"total_duration", nanoseconds(now - arrived_)},
                     {"load_duration", nanoseconds(submitted_ - arrived_)},
                     {"prompt_eval_count", end_.usage.prompt_tokens},
                     {"prompt_eval_duration", nanoseconds(first - submitted_)},
                     {"eval_count", end_.usage.completion_tokens},
                     {"eval_duration", nanoseconds(now - first)}});
    return body;
  }

  bool chat_;
  Clock::time_point arrived_ = Clock::now();
  Clock::time_point submitted_;
  std::optional<Clock::time_point> first_token_;
};

Message read_ollama_message(const Field& field) {
  Message message = read_chat_message(field);
  message.reasoning = field["thinking"].text_or_empty();
  return message;
}

// True or false, or a level.
void read_think(const Field& body, Conversation& conversation) {
  const Field think = body["think"];
  read_reasoning(body, think.is_text() ? think : body["reasoning_effort"], conversation);
  if (think && !think.is_text()) conversation.reasoning = think.flag();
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
  for (const Field& message : body["messages"].items()) conversation.messages.push_back(read_ollama_message(message));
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
