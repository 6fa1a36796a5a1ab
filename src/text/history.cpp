#include "text/history.h"

#include <algorithm>
#include <array>
#include <map>

#include "text/characters.h"

namespace hone {
namespace {

constexpr std::array kRoleNames{"system", "user", "assistant", "tool"};

void append_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

void append_content(Message& message, const Message& more) {
  for (const Image& image : more.images)
    message.images.push_back({image.file, message.content.size() + image.position});
  message.content += more.content;
}

// Arguments that were cut short or broken are shown as they are, so that the model can see what went wrong.
Json arguments_of(const ToolCall& call) {
  if (trim(call.arguments).empty()) return Json::object();
  std::optional<Json> arguments = parse_object(call.arguments);
  return arguments ? std::move(*arguments) : Json{{"invalid_json", call.arguments}};
}

// For a template that lists no tools.
std::string describe(std::span<const Tool> tools, std::string_view example_call) {
  std::string text = "You can call these functions:\n<tools>\n";
  for (const Json& tool : template_tools(tools)) text += to_text(tool) + "\n";
  return text + "</tools>\n\nTo call one, write:\n" + std::string(example_call);
}

// In the tags that most models have met.
void put_tools_in_words(Message& message) {
  for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
    if (!message.content.empty()) message.content += '\n';
    message.content += "<tool_call>\n{\"name\": " + json_quote(call.name) +
                       ", \"arguments\": " + to_spaced_text(arguments_of(call)) + "}\n</tool_call>";
  }
  if (message.role == Role::tool) {
    Message said{.role = Role::user, .content = "<tool_response>\n"};
    append_content(said, message);
    said.content += "\n</tool_response>";
    message = std::move(said);
  }
}

// Gives each call a message of its own, followed by its result.
std::vector<Message> one_call_at_a_time(std::span<const Message> messages) {
  std::vector<Message> history;
  while (!messages.empty()) {
    Message message = messages.front();
    const auto end = std::ranges::find_if(messages.subspan(1), [](const Message& m) { return m.role != Role::tool; });
    std::vector<Message> results(messages.begin() + 1, end);
    messages = {end, messages.end()};

    const std::vector<ToolCall> calls = std::exchange(message.tool_calls, {});
    if (calls.empty()) history.push_back(message);
    std::map<std::string_view, size_t> positions;  // of the calls, by id
    for (size_t at = 0; at < calls.size(); ++at) positions.emplace(calls[at].id, at);
    const auto position = [&](const Message& result) {
      const auto found = positions.find(result.tool_call_id);
      return found == positions.end() ? calls.size() : found->second;
    };
    std::ranges::stable_sort(results, {}, position);
    auto result = results.begin();
    for (size_t at = 0; at < calls.size(); ++at) {
      message.tool_calls = {calls[at]};
      history.push_back(std::exchange(message, {.role = Role::assistant}));
      if (result == results.end()) continue;
      const bool for_later_call = position(*result) > at && position(*result) < calls.size();
      if (!for_later_call) history.push_back(*result++);
    }
    history.insert(history.end(), result, results.end());
  }
  return history;
}

// Some templates join such a default to a string, which fails.
void spell_out_defaults(Json& schema) {
  if (!schema.contains("properties")) return;
  for (Json& property : schema["properties"]) {
    if (!property.contains("default") || property["default"].is_string()) continue;
    if (property.contains("enum") || property.contains("oneOf")) property["default"] = to_text(property["default"]);
  }
}

// Some clients send reasoning back within the content.
void split_reasoning(Message& message) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  if (message.role != Role::assistant || !message.reasoning.empty() || !message.content.starts_with(kOpen)) return;
  const std::string_view content = message.content;
  const size_t end = content.find(kClose);
  if (end == std::string_view::npos) return;
  message.reasoning = trim(content.substr(kOpen.size(), end - kOpen.size()));
  message.content = std::string(trim_start(content.substr(end + kClose.size()), "\n"));
}

void append_message(std::vector<Message>& history, Message message, const TemplateAbilities& abilities) {
  const bool repeats = !history.empty() && history.back().role == message.role && message.role != Role::tool;
  if (repeats && !abilities.repeated_roles && history.back().tool_calls.empty()) {
    if (!history.back().content.empty() && !message.content.empty()) history.back().content += "\n\n";
    append_content(history.back(), message);
    history.back().tool_calls = std::move(message.tool_calls);
  } else {
    history.push_back(std::move(message));
  }
}

}  // namespace

std::vector<Message> adapt_history(std::span<const Message> messages, std::span<const Tool> tools,
                                   const TemplateAbilities& abilities, std::string_view example_call) {
  std::optional<Message> system;
  const auto add_to_system = [&](std::string_view text) {
    if (!system) system = {.role = Role::system};
    append_paragraph(system->content, text);
  };
  for (; !messages.empty() && messages[0].role == Role::system; messages = messages.subspan(1)) {
    add_to_system(messages[0].content);
  }
  if (!abilities.tools && !tools.empty()) add_to_system(describe(tools, example_call));

  std::vector<Message> history;
  if (system) history.push_back({.role = abilities.system ? Role::system : Role::user, .content = system->content});
  // Some templates put the tools into the first user message.
  const bool needs_user = !abilities.any_opening || !tools.empty() || (history.empty() && messages.empty());
  if (needs_user && (messages.empty() || messages[0].role != Role::user)) append_message(history, {}, abilities);

  for (Message message : messages) {
    split_reasoning(message);
    if (message.role == Role::system && !abilities.late_system) message.role = Role::user;
    const bool awaited = !history.empty() && (history.back().role == Role::tool || !history.back().tool_calls.empty());
    const bool stray = message.role == Role::tool && !awaited && !abilities.stray_results;
    if (abilities.in_words || stray || (message.role == Role::tool && !abilities.results)) put_tools_in_words(message);
    if (!abilities.long_ids) {
      message.tool_call_id = short_id(message.tool_call_id);
      for (ToolCall& call : message.tool_calls) call.id = short_id(call.id);
    }
    append_message(history, std::move(message), abilities);
  }
  return abilities.parallel_calls ? history : one_call_at_a_time(history);
}

std::string short_id(std::string_view id) {
  constexpr size_t kLength = 9;
  std::string letters(kLength, '0');
  std::ranges::copy_if(id, std::back_inserter(letters),
                       [](unsigned char byte) { return byte < 128 && std::isalnum(byte) != 0; });
  return letters.substr(letters.size() - kLength);
}

Json template_messages(std::span<const Message> messages, const std::string& reasoning_field) {
  Json list = Json::array();
  std::map<std::string, std::string> names;  // of the calls, by id
  for (const Message& message : messages) {
    Json entry{{"role", kRoleNames.at(static_cast<size_t>(message.role))}, {"content", message.content}};
    if (!message.reasoning.empty() && !reasoning_field.empty()) entry[reasoning_field] = message.reasoning;
    if (message.role == Role::tool) entry["tool_call_id"] = message.tool_call_id;
    if (message.role == Role::tool && names.contains(message.tool_call_id)) entry["name"] = names[message.tool_call_id];
    for (const ToolCall& call : message.tool_calls) {
      names[call.id] = call.name;
      const Json function{{"name", call.name}, {"arguments", arguments_of(call)}};
      entry["tool_calls"].push_back({{"id", call.id}, {"type", "function"}, {"function", function}});
    }
    list.push_back(std::move(entry));
  }
  return list;
}

Json template_tools(std::span<const Tool> tools, const TemplateAbilities& abilities) {
  const Json no_parameters{{"type", "object"}, {"properties", Json::object()}};
  Json list;
  for (const Tool& tool : tools) {
    Json parameters = parse_object(tool.parameters).value_or(no_parameters);
    if (!abilities.typed_defaults) spell_out_defaults(parameters);
    const Json function{{"name", tool.name}, {"description", tool.description}, {"parameters", parameters}};
    list.push_back({{"type", "function"}, {"function", function}});
  }
  return list;
}

}  // namespace hone
