#include "cli/reply_arguments.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/files.h"
#include "base/folders.h"
#include "text/characters.h"
#include "text/request_json.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

constexpr auto kRepeats = Arguments::Argument::Count::many;

// TOKEN+BIAS or TOKEN-BIAS.
void add_logit_bias(const std::string& text, Sampling& sampling) {
  const char* end = text.data() + text.size();
  Token token = 0;
  const auto [sign, error] = std::from_chars(text.data(), end, token);
  char* rest = nullptr;
  const float bias = std::strtof(sign, &rest);
  if (error != std::errc() || (*sign != '+' && *sign != '-') || rest != end || std::isnan(bias))
    fail("expected a token's id and a signed bias, such as 15043+1 or 15043-inf");
  sampling.logit_bias[token] = bias;
}

void declare_sampling(Arguments& arguments, Sampling& sampling) {
  for_each_sampling_option([&](const auto& option) {
    arguments.number(option.flags, sampling.*option.member, option.help, option.least, option.most);
  });
  arguments
      .value("--dry-sequence-breaker", "TEXT", "No repeat reaches back past this; may be repeated, or be 'none'",
             [&](const std::string& text) {
               if (!sampling.dry_sequence_breakers || text == "none") sampling.dry_sequence_breakers.emplace();
               if (text != "none") sampling.dry_sequence_breakers->push_back(text);
             })
      .values = kRepeats;
  arguments.value("--samplers", "NAMES", "Which samplers run, in order, such as 'top_k;min_p;temperature'",
                  [&](const std::string& names) {
                    sampling.samplers = samplers_named(names);
                    if (sampling.samplers->empty()) fail("expected some of {}", fmt::join(sampler_names(), ";"));
                  });
  arguments
      .value("--logit-bias", "TOKEN+BIAS", "Make a token likelier, or with - less likely; may be repeated",
             [&](const std::string& text) { add_logit_bias(text, sampling); })
      .values = kRepeats;
  arguments.value("--seed", "N", "Default: a random one, as with -1", [&](const std::string& text) {
    const bool random = text == "-1" || text == "4294967295";  // the same in llama.cpp's 32 bits
    sampling.seed = random ? std::nullopt : std::optional(parse_number(text, uint64_t{0}));
  });
}

Json json_object(const std::string& text) {
  std::optional<Json> object = parse_object(text);
  if (!object) fail("expected a JSON object, with double quotes that the shell has left in place");
  return std::move(*object);
}

void declare_reasoning(Arguments& arguments, RequestDefaults& defaults) {
  Conversation& chat = defaults.conversation;
  const auto add_variables = [&chat](const Json& more) {
    Json variables = parse_object(chat.template_arguments).value_or(Json::object());
    variables.update(more);
    chat.template_arguments = to_text(variables);
  };
  arguments.choice("--reasoning", chat.reasoning, "Whether the model thinks first",
                   {{"auto", std::nullopt}, {"on", true}, {"off", false}});
  arguments.number("--reasoning-budget", chat.reasoning_budget, "Most tokens of reasoning; -1 for no limit", -1);
  arguments.text("--reasoning-budget-message", "TEXT", chat.reasoning_budget_message,
                 "Ends reasoning that has spent that budget");
  arguments.value(
      "--reasoning-effort", "LEVEL", "For a template that reads it, such as low or high",
      [=](const std::string& level) { add_variables({{"reasoning_effort", lower_without_spaces(level)}}); });
  arguments.value("--reasoning-format", "FORMAT", "'none' leaves reasoning in a served reply's text, in <think> tags",
                  [&](const std::string& format) {
                    const auto place = reasoning_place_named(lower_without_spaces(format));
                    if (!place) fail("expected one of auto, deepseek, deepseek-legacy, none");
                    defaults.reasoning_place = *place;
                  });
  arguments
      .value("--chat-template-kwargs", "JSON", "Further variables for the template",
             [=](const std::string& text) { add_variables(json_object(text)); })
      .values = kRepeats;
}

void declare_limits(Arguments& arguments, Request& request) {
  arguments.value("--max-tokens", "N", fmt::format("Default: {}; -1 for no limit", kDefaultMaxTokens),
                  [&](const std::string& text) {
                    const int limit = parse_number(text, -2);
                    if (limit == 0) fail("expected a whole number of at least 1, or -1");
                    request.max_tokens = limit < 0 ? INT_MAX : limit;
                  });
  arguments
      .value("--stop", "TEXT", "End the reply before this text; may be repeated",
             [&](const std::string& text) {
               if (!text.empty()) request.stop.push_back(text);
             })
      .values = kRepeats;
  arguments.flag("--ignore-eos", request.ignore_eos, "Go on past the end of the model's turn");
  arguments.flag("--special", request.show_control_tokens, "Show control tokens in the reply");

  const auto in_file = [](const std::string& path) { return plain_text(read_file(expand_home(path))); };
  const auto set_schema = [&](const std::string& text) {
    const Json schema = json_object(text);
    request.json_schema = schema.empty() ? R"({"type":"object"})" : to_text(schema);
  };
  arguments.text("--grammar", "GBNF", request.grammar, "The answer must match this");
  arguments.value("--grammar-file", "FILE", "The same, from a file",
                  [=, &request](const std::string& path) { request.grammar = in_file(path); });
  arguments.value("--json-schema", "JSON", "The answer must satisfy this", set_schema);
  arguments.value("--json-schema-file", "FILE", "The same, from a file",
                  [=](const std::string& path) { set_schema(in_file(path)); });
}

}  // namespace

void declare_reply_options(Arguments& arguments, RequestDefaults& defaults) {
  arguments.scope = Arguments::Scope::any;
  arguments.text("--system", "TEXT", defaults.system, "The system message, for a conversation that has none");
  arguments.flag("--no-prefill-assistant", "Do not continue a last message of the assistant's",
                 [&] { defaults.conversation.continues = false; });
  declare_limits(arguments, defaults.request);
  declare_reasoning(arguments, defaults);
  declare_sampling(arguments, defaults.request.sampling);
  arguments.scope = Arguments::Scope::none;
}

}  // namespace hone
