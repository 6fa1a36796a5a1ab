#include "server/common_fields.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "server/attachments.h"
#include "server/reply_limits.h"
#include "server/sampling_fields.h"
#include "text/characters.h"

namespace hone {
namespace {

// The line changes with each session, and stands before all else that sessions could share.
std::string without_billing_line(std::string text) {
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
  return text;
}

}  // namespace

void read_generation(const Field& fields, Exchange& exchange) {
  exchange.request.sampling = read_sampling(fields);
  exchange.request.ignore_eos = fields["ignore_eos"].flag().value_or(false);
  if (const Field format = fields["reasoning_format"]) {
    exchange.reasoning_place = reasoning_place_named(format.text());
    if (!exchange.reasoning_place) format.refuse("must be auto, deepseek, deepseek-legacy or none");
  }
  read_limits(fields, exchange);
}

void append_text(std::string& text, std::string_view more) {
  const auto is_space = [](unsigned char c) { return std::isspace(c) != 0; };
  if (!text.empty() && !more.empty() && !is_space(text.back()) && !is_space(more.front())) text += '\n';
  text += more;
}

void append_text(Message& message, std::string_view more) {
  if (!message.images.empty() && message.images.back().position == message.content.size()) {
    message.content += more;
  } else {
    append_text(message.content, more);
  }
}

void append_part(Message& message, const Field& part) {
  if (part.is_text()) return append_text(message, part.text());
  if (const Field text = part["text"] | part["refusal"]) return append_text(message, text.text());
  const std::string type = part["type"].text();
  if (type.ends_with("text")) return append_text(message, part["text"].text());
  if (type == "document" && part["source"]["type"] == "text")
    return append_text(message, part["source"]["data"].text());
  append_attachment(message, part);
}

Role read_role(const Field& role) {
  if (role == "system" || role == "developer") return Role::system;
  if (role == "user") return Role::user;
  if (role == "assistant") return Role::assistant;
  if (role == "tool") return Role::tool;
  role.refuse("must be system, developer, user, assistant or tool");
}

Message read_content(Role role, const Field& content) {
  Message message{.role = role};
  if (content && !content.is_text() && !content.is_list()) content.refuse("must be a string or an array of parts");
  for (const Field& part : content.is_text() ? std::vector{content} : content.items()) append_part(message, part);
  if (role == Role::system) message.content = without_billing_line(std::move(message.content));
  return message;
}

Tool read_tool(const Field& tool, const Field& schema) {
  return {.name = tool["name"].text(),
          .description = tool["description"].text_or_empty(),
          .parameters = schema ? to_text(schema.object()) : R"({"type":"object","properties":{}})",
          .strict = tool["strict"].flag().value_or(false)};
}

std::string read_arguments(const Field& arguments) {
  if (!arguments) return "{}";
  return arguments.is_text() ? arguments.text() : to_text(arguments.json());
}

ToolChoice read_tool_choice(const Field& body) {
  const Field field = body["tool_choice"];
  ToolChoice choice{.parallel = body["parallel_tool_calls"].flag().value_or(true)};
  if (field == "none") {
    choice.mode = ToolChoice::Mode::none;
  } else if (field == "required") {
    choice.mode = ToolChoice::Mode::required;
  } else if (field.is_object() && (field["type"] == "function" || field["type"] == "custom")) {
    choice.mode = ToolChoice::Mode::required;
    choice.name = (field["function"] | field)["name"].text();
  } else if (field && field != "auto") {
    field.refuse("must be auto, none, required or an object that names one function");
  }
  return choice;
}

void pass_effort(const Field& effort, Conversation& conversation) {
  // Templates know three levels.
  const char* level = effort == "medium" ? "medium" : nullptr;
  if (effort == "minimal" || effort == "low") level = "low";
  if (effort == "high" || effort == "xhigh" || effort == "max") level = "high";
  if (level == nullptr) return;
  Json variables = parse_object(conversation.template_arguments).value_or(Json::object());
  variables.emplace("reasoning_effort", level);
  conversation.template_arguments = to_text(variables);
}

void read_reasoning(const Field& body, const Field& effort, Conversation& conversation) {
  if (effort) conversation.reasoning = effort.text() != "none";
  if (effort == "minimal") conversation.reasoning_budget = 256;
  if (effort == "low") conversation.reasoning_budget = 1024;
  if (const Field variables = body["chat_template_kwargs"]) {
    if (const auto enabled = variables["enable_thinking"].flag()) conversation.reasoning = enabled;
    conversation.template_arguments = to_text(variables.object());
  }
  pass_effort(effort, conversation);
  conversation.reasoning_budget_message = body["reasoning_budget_message"].text_or_empty();
}

Message read_chat_message(const Field& field) {
  Message message = read_content(read_role(field["role"]), field["content"]);
  const Field reasoning = field["reasoning_content"] | field["reasoning"];
  if (reasoning.is_text()) message.reasoning = reasoning.text();
  prepend_images(message, field["images"]);
  message.tool_call_id = field["tool_call_id"].text_or_empty();
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call["function"];
    message.tool_calls.push_back(
        {call["id"].text_or_empty(), function["name"].text_or_empty(), read_arguments(function["arguments"])});
  }
  return message;
}

}  // namespace hone
