#include "engine/request_defaults.h"

#include "text/request_json.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

Json variables_of(const Conversation& conversation) {
  return parse_object(conversation.template_arguments).value_or(Json::object());
}

// Agents name an effort in every request, unasked. So, as in llama-server, only the template's own switch turns on
// reasoning that the user has turned off.
void apply_reasoning(const Conversation& defaults, Conversation& to) {
  const auto switch_in = [](const Conversation& one) { return variables_of(one).value("enable_thinking", Json()); };
  if (switch_in(to).is_null() && to.reasoning != false) {
    const Json chosen = defaults.reasoning ? Json(*defaults.reasoning) : switch_in(defaults);
    if (chosen.is_boolean()) to.reasoning = chosen.get<bool>();
    if (defaults.reasoning_budget == 0) to.reasoning_budget = 0;
  }
  if (!to.reasoning_budget && defaults.reasoning_budget > 0) to.reasoning_budget = defaults.reasoning_budget;
  if (to.reasoning_budget_message.empty()) to.reasoning_budget_message = defaults.reasoning_budget_message;
}

}  // namespace

std::optional<RequestDefaults::ReasoningPlace> reasoning_place_named(std::string_view format) {
  using enum RequestDefaults::ReasoningPlace;
  if (format == "auto" || format == "deepseek") return own_field;
  if (format == "deepseek-legacy") return text_if_streamed;
  return format == "none" ? std::optional(text) : std::nullopt;
}

void RequestDefaults::apply(Request& to) const {
  to.sampling = with_defaults(std::move(to.sampling), request.sampling);
  if (!to.max_tokens) to.max_tokens = request.max_tokens;
  if (to.stop.empty()) to.stop = request.stop;
  to.ignore_eos |= request.ignore_eos;
  to.show_control_tokens |= request.show_control_tokens;

  auto* chat = std::get_if<Conversation>(&to.prompt);
  if (to.json_schema.empty() && to.grammar.empty() && (chat == nullptr || chat->tools.empty())) {
    to.json_schema = request.json_schema;
    to.grammar = request.grammar;
  }
  if (chat == nullptr) return;

  apply_reasoning(conversation, *chat);
  if (!chat->continues) chat->continues = conversation.continues;
  if (!conversation.template_arguments.empty()) {
    Json variables = variables_of(conversation);
    variables.update(variables_of(*chat));
    chat->template_arguments = to_text(variables);
  }
  if (!system.empty() && !chat->messages.empty() && chat->messages.front().role != Role::system)
    chat->messages.insert(chat->messages.begin(), {Role::system, system});
}

}  // namespace hone
