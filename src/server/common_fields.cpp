#include "server/common_fields.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "server/attachments.h"
#include "server/reply_limits.h"
#include "text/characters.h"

namespace hone {
namespace {

std::map<Token, float> read_logit_bias(const Field& field) {
  std::map<Token, float> biases;
  if (!field) return biases;
  for (const auto& [key, bias] : field.object().get_ref<const Json::object_t&>()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || *end != '\0' || !bias.is_number() || std::abs(bias.get<double>()) > 100) {
      field.refuse("must map token ids to numbers from -100 to 100");
    }
    biases[token] = bias.get<float>();
  }
  return biases;
}

Sampling read_sampling(const Field& body) {
  Sampling sampling{
      .temperature = body["temperature"].number(0, 100),
      .top_k = body["top_k"].integer(-1),
      .top_p = body["top_p"].number(0, 1),
      .min_p = body["min_p"].number(0, 1),
      .repetition_penalty = (body["repetition_penalty"] | body["repeat_penalty"]).number(0.01, 100),
      .presence_penalty = body["presence_penalty"].number(-2, 2),
      .frequency_penalty = body["frequency_penalty"].number(-2, 2),
      .logit_bias = read_logit_bias(body["logit_bias"]),
      .repeat_last_n = body["repeat_last_n"].integer(-1),
  };
  if (sampling.top_k == -1) sampling.top_k = 0;  // two spellings of "no limit"
  if (const Field seed = body["seed"]) {
    if (!seed.json().is_number_integer()) seed.refuse("must be an integer");
    if (seed.integer(INT_MIN) != -1) sampling.seed = seed.json().get<uint64_t>();  // -1 asks for a random one
  }
  return sampling;
}

// The line changes with each session, and stands before all else that sessions could share.
std::string without_billing_line(std::string text) {
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
  return text;
}

}  // namespace

void read_generation(const Field& fields, Exchange& exchange) {
  exchange.request.sampling = read_sampling(fields);
  exchange.request.ignore_eos = fields["ignore_eos"].flag().value_or(false);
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
