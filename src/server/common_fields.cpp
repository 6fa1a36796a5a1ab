#include "server/common_fields.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "server/reply_limits.h"
#include "text/characters.h"

namespace hone {
namespace {

constexpr std::string_view kNoImages = "is an image, and this model reads only text; send the message without it";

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

bool is_tool_result(const Field& item) {
  const Field type = item["type"];
  return item["role"] == "tool" || type == "tool_result" || (type.is_text() && type.text().ends_with("call_output"));
}

void refuse_attachment(const Field& part) {
  if (part.is_text() || part["text"]) return;
  const std::string type = part["type"].text();
  if (contains(type, "image")) part.refuse(kNoImages);
  if (type == "document" && part["source"]["type"] == "text") return;
  for (const char* kind : {"audio", "video", "file", "document"}) {
    if (contains(type, kind)) part.refuse("is not text, and this model reads only text; send its text instead");
  }
}

}  // namespace

void read_generation(const Field& fields, Exchange& exchange) {
  exchange.request.sampling = read_sampling(fields);
  exchange.request.ignore_eos = fields["ignore_eos"].flag().value_or(false);
  read_limits(fields, exchange);
}

void refuse_new_attachments(const Field& messages) {
  if (!messages.is_list()) return;
  const std::vector<Field> all = messages.items();
  const auto last = std::find_if(all.rbegin(), all.rend(), [](const Field& item) { return item["role"] == "user"; });
  if (last == all.rend() || (last + 1 != all.rend() && is_tool_result(last[1]))) return;
  refuse_images((*last)["images"]);
  const Field content = (*last)["content"];
  for (const Field& part : content.is_list() ? content.items() : std::vector<Field>()) {
    if (part.is_object() && is_tool_result(part)) return;
    refuse_attachment(part);
  }
}

void refuse_images(const Field& images) {
  for (const Field& image : images.items()) image.refuse(kNoImages);
}

void append_text(std::string& text, std::string_view more) {
  const auto is_space = [](unsigned char c) { return std::isspace(c) != 0; };
  if (!text.empty() && !more.empty() && !is_space(text.back()) && !is_space(more.front())) text += '\n';
  text += more;
}

std::string read_part(const Field& part) {
  if (part.is_text()) return part.text();
  if (const Field text = part["text"] | part["refusal"]) return text.text();
  const std::string type = part["type"].text();
  if (type.ends_with("text")) return part["text"].text();
  if (type == "document" && part["source"]["type"] == "text") return part["source"]["data"].text();
  if (contains(type, "image")) return std::string(kImageNote);
  return "[An attachment was here. This model reads only text.]";
}

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (content && !content.is_list()) content.refuse("must be a string or an array of parts");
  std::string text;
  for (const Field& part : content.items()) append_text(text, read_part(part));
  return text;
}

Role read_role(const Field& role) {
  if (role == "system" || role == "developer") return Role::system;
  if (role == "user") return Role::user;
  if (role == "assistant") return Role::assistant;
  if (role == "tool") return Role::tool;
  role.refuse("must be system, developer, user, assistant or tool");
}

Message text_message(Role role, const Field& content) {
  std::string text = read_content(content);
  return {.role = role, .content = role == Role::system ? without_billing_line(std::move(text)) : std::move(text)};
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
  Message message = text_message(read_role(field["role"]), field["content"]);
  const Field reasoning = field["reasoning_content"] | field["reasoning"];
  if (reasoning.is_text()) message.reasoning = reasoning.text();
  message.tool_call_id = field["tool_call_id"].text_or_empty();
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call["function"];
    message.tool_calls.push_back(
        {call["id"].text_or_empty(), function["name"].text_or_empty(), read_arguments(function["arguments"])});
  }
  return message;
}

}  // namespace hone
