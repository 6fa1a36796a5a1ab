// Anthropic's Messages.
#include <fmt/core.h>

#include "server/attachments.h"
#include "server/common_fields.h"
#include "server/protocols.h"
#include "server/reply_writer.h"

namespace hone {
namespace {

class MessageWriter final : public ReplyWriter {
 public:
  explicit MessageWriter(bool thinking) : ReplyWriter("msg_"), thinking_(thinking) {}

  // Claude Code gives up after ten minutes of pings, but not of empty deltas.
  void keep_alive() override {
    if (!parts_.empty()) {
      extend(parts_.back().kind, "");
    } else if (started_ && thinking_) {
      extend(ReplyPart::Kind::reasoning, "");
    } else {
      send_typed({{"type", "ping"}});
    }
  }

  void fail(const ApiError& error) override { send(error.anthropic_body(), "error"); }

  [[nodiscard]] Json whole() const override {
    Json message = {{"id", id_}, {"type", "message"}, {"role", "assistant"}, {"model", model}};
    Json& content = message["content"] = Json::array();
    for (const ReplyPart& part : parts_) content.push_back(block(part));
    message.update(stop());
    message["usage"] = usage();
    if (finished_) message["timings"] = timings();
    return message;
  }

 private:
  // Not before now, because the first event must carry the true count of cached tokens.
  void started() override { send_typed({{"type", "message_start"}, {"message", whole()}}); }

  void opened(const ReplyPart& part) override {
    send_typed({{"type", "content_block_start"}, {"index", parts_.size() - 1}, {"content_block", block(part)}});
  }

  void extended(const ReplyPart& part, const std::string& piece) override {
    Json delta;
    if (part.kind == ReplyPart::Kind::reasoning) delta = {{"type", "thinking_delta"}, {"thinking", piece}};
    if (part.kind == ReplyPart::Kind::text) delta = {{"type", "text_delta"}, {"text", piece}};
    if (part.kind == ReplyPart::Kind::call) delta = {{"type", "input_json_delta"}, {"partial_json", piece}};
    send_typed({{"type", "content_block_delta"}, {"index", parts_.size() - 1}, {"delta", std::move(delta)}});
  }

  void closed(const ReplyPart& /*part*/) override {
    send_typed({{"type", "content_block_stop"}, {"index", parts_.size() - 1}});
  }

  void finished() override {
    send_typed({{"type", "message_delta"}, {"delta", stop()}, {"usage", usage()}, {"timings", timings()}});
    send_typed({{"type", "message_stop"}});
  }

  static Json block(const ReplyPart& part) {
    if (part.kind == ReplyPart::Kind::reasoning)
      return {{"type", "thinking"}, {"thinking", part.text}, {"signature", ""}};
    if (part.kind == ReplyPart::Kind::text) return {{"type", "text"}, {"text", part.text}};
    return {{"type", "tool_use"}, {"id", part.call_id}, {"name", part.name}, {"input", input(part)}};
  }

  // Empty for a call that has only begun, or that the output limit cut short.
  static Json input(const ReplyPart& call) { return parse_object(call.text).value_or(Json::object()); }

  [[nodiscard]] Json stop() const {
    Json reason = finished_ ? Json("end_turn") : Json();
    if (end_.reason == FinishReason::length) reason = "max_tokens";
    if (end_.reason == FinishReason::tool_calls) reason = "tool_use";
    if (end_.reason == FinishReason::stop_string) reason = "stop_sequence";
    return {{"stop_reason", reason}, {"stop_sequence", end_.stop_string.empty() ? Json() : Json(end_.stop_string)}};
  }

  [[nodiscard]] Json usage() const {
    return {{"input_tokens", end_.usage.prompt_tokens - end_.usage.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", end_.usage.cached_tokens},
            {"output_tokens", end_.usage.completion_tokens}};
  }

  bool thinking_;
};

Message read_assistant(const Field& content) {
  Message message{.role = Role::assistant};
  for (const Field& block : content.items()) {
    const Field type = block["type"];
    if (type == "thinking") {
      message.reasoning += block["thinking"].text_or_empty();
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {block["id"].text_or_empty(), block["name"].text_or_empty(), read_arguments(block["input"])});
    } else if (type == "text") {
      message.content += block["text"].text();
    }
  }
  return message;
}

// A deferred tool is described where the client's tool search found it. In the list at the
// prompt's head, it would make the engine read the whole conversation again.
Message read_tool_result(const Field& content, const std::vector<Tool>& tools) {
  if (!content.is_list()) return read_content(Role::tool, content);
  Message result{.role = Role::tool};
  for (const Field& block : content.items()) {
    if (!block.is_object() || block["type"] != "tool_reference") {
      append_part(result, block);
      continue;
    }
    const std::string name = block["tool_name"].text();
    append_text(result, fmt::format("You may now call the tool {}.", name));
    const auto tool = std::ranges::find(tools, name, &Tool::name);
    if (tool != tools.end() && tool->deferred) {
      append_text(result, fmt::format("{}\nIts parameters: {}", tool->description, tool->parameters));
    }
  }
  return result;
}

void read_user(const Field& content, Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  const size_t first = messages.size();
  for (const Field& block : content.items()) {
    if (block["type"] == "tool_result") {
      messages.emplace_back(read_tool_result(block["content"], conversation.tools)).tool_call_id =
          block["tool_use_id"].text_or_empty();
    } else {
      if (messages.size() == first || messages.back().role != Role::user) messages.push_back({.role = Role::user});
      append_part(messages.back(), block);
    }
  }
}

void read_messages(const Field& body, Conversation& conversation) {
  Message system = read_content(Role::system, body["system"]);
  if (!system.content.empty()) conversation.messages.push_back(std::move(system));
  const std::vector<Field> messages = body["messages"].items();
  if (messages.empty()) body["messages"].refuse("must hold at least one message");
  for (const Field& message : messages) {
    const Role role = read_role(message["role"]);
    const Field content = message["content"];
    if (content.is_list() && role == Role::user) {
      read_user(content, conversation);
    } else if (content.is_list() && role == Role::assistant) {
      conversation.messages.push_back(read_assistant(content));
    } else {
      conversation.messages.push_back(read_content(role, content));
    }
  }
}

ToolChoice read_choice(const Field& field) {
  const Field type = field["type"];
  ToolChoice choice{.parallel = field["disable_parallel_tool_use"].flag() != true};
  if (type == "none") {
    choice.mode = ToolChoice::Mode::none;
  } else if (type == "any" || type == "tool") {
    choice.mode = ToolChoice::Mode::required;
    if (type == "tool") choice.name = field["name"].text();
  } else if (field && type != "auto") {
    type.refuse("must be auto, any, tool or none");
  }
  return choice;
}

}  // namespace

Exchange read_message_to_count(const Field& body) {
  const Field thinking = body["thinking"];
  Conversation conversation{.tool_choice = read_choice(body["tool_choice"]),
                            .reasoning = thinking && thinking["type"].text() != "disabled"};
  read_reasoning(body, body["reasoning_effort"], conversation);
  pass_effort(body["output_config"]["effort"], conversation);
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"] && tool["type"] != "custom") continue;  // one that Anthropic hosts or defines
    conversation.tools.push_back(read_tool(tool, tool["input_schema"]));
    conversation.tools.back().deferred = tool["defer_loading"].flag() == true;
  }
  read_messages(body, conversation);

  auto writer = std::make_unique<MessageWriter>(conversation.reasoning == true);
  Exchange exchange{Request{std::move(conversation)}, std::move(writer)};
  read_generation(body, exchange);
  return exchange;
}

Exchange read_message(const Field& body) {
  Exchange exchange = read_message_to_count(body);
  exchange.unless_vision = check_new_attachments(body["messages"]);
  return exchange;
}

}  // namespace hone
