#include "server/reply_limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include "server/reply_writer.h"

namespace hone {
namespace {

constexpr std::string_view kAnyObject = R"({"type":"object"})";

constexpr std::array kTokenLimits{"max_tokens",  "max_completion_tokens", "max_output_tokens",   "n_predict",
                                  "num_predict", "max_new_tokens",        "max_tokens_to_sample"};
constexpr std::array kReasoningBudgets{"reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens",
                                       "thinking_token_budget"};

struct Unsupported {
  const char* name;
  const char* remedy;
  int idle = 0;  // the largest number that asks for nothing
};

constexpr const char* kUseSchema = "use a JSON schema, or a grammar in GBNF";
constexpr const char* kUseStop = "use stop strings";
constexpr const char* kUseBias = "use logit_bias";
constexpr const char* kLeaveOut = "leave it out";

constexpr Unsupported kUnsupported[] = {
    {"grammar_lazy", kLeaveOut},
    {"regex", kUseSchema},
    {"ebnf", kUseSchema},
    {"choice", kUseSchema},
    {"structural_tag", kUseSchema},
    {"guided_regex", kUseSchema},
    {"guided_choice", kUseSchema},
    {"stop_token_ids", kUseStop},
    {"stop_regex", kUseStop},
    {"allowed_token_ids", kUseBias},
    {"bad_words", kUseBias},
    {"logits_processors", kUseBias},
    {"min_tokens", "use ignore_eos"},
    {"min_new_tokens", "use ignore_eos"},
    {"t_max_predict_ms", "use max_tokens"},
    {"repetition_detection", "use max_tokens"},
    {"truncate_prompt_tokens", "send a shorter prompt"},
    {"n_indent", kLeaveOut},
    {"include_stop_str_in_output", kLeaveOut},
    {"no_stop_trim", kLeaveOut},
    {"use_beam_search", kLeaveOut},
    {"lora", kLeaveOut},
    {"min_keep", kLeaveOut, 1},
    {"best_of", "use n", 1},
};

// Clients send every field that they know, most of them with a value that asks for nothing.
void refuse_unsupported(const Field& fields) {
  for (const auto& [name, remedy, idle] : kUnsupported) {
    const Field field = fields[name];
    if (!field || field == "" || field.json().empty() || field.json() == false) continue;
    if (field.json().is_number() && field.json() <= idle) continue;
    field.refuse(fmt::format("{} not supported; {}", idle == 0 ? "is" : "above 1 is", remedy));
  }
}

// "No limit" is set too, since it overrules the model's own default.
void read_token_limit(const Field& field, Request& request) {
  const std::optional<int> limit = field.integer(-2);  // Ollama's -2 is "until the context is full"
  if (limit == 0) field.refuse("must be at least 1, or -1 for no limit");
  if (limit) request.max_tokens = std::min(request.max_tokens.value_or(INT_MAX), *limit < 0 ? INT_MAX : *limit);
}

void read_stop_strings(const Field& stop, Exchange& exchange) {
  if (!stop) return;
  for (const Field& text : stop.is_text() ? std::vector{stop} : stop.items()) {
    if (!text.text().empty()) exchange.request.stop.push_back(text.text());
  }
  exchange.field_names["stop"] = stop.path();
}

// OpenAI's "text", "json_object" or "json_schema"; Anthropic's is the last. llama-server takes a schema in both.
void read_format(const Field& format, Exchange& exchange) {
  if (!format || format["type"] == "text") return;
  const Field schema = (format["json_schema"] | format)["schema"];
  if (format["type"] == "json_object") {
    limit_to_object(format, exchange);
  } else if (format["type"] != "json_schema") {
    format["type"].refuse("must be text, json_object or json_schema");
  } else if (!schema) {
    schema.refuse("is required");
  }
  limit_to_schema(schema, exchange);
  if (schema) exchange.field_names["json_schema"] = format.path();
}

void read_schemas(const Field& fields, Exchange& exchange) {
  read_format(fields["response_format"], exchange);
  read_format(fields["output_format"], exchange);
  for (const char* name : {"text", "output_config"}) {
    if (fields[name].is_object()) read_format(fields[name]["format"], exchange);
  }
  const Field structured = fields["structured_outputs"];
  refuse_unsupported(structured);
  if (structured["json_object"].flag() == true) limit_to_object(structured, exchange);
  for (const Field& schema : {fields["json_schema"], fields["guided_json"], structured["json"]}) {
    limit_to_schema(schema, exchange);
  }
}

void read_grammar(const Field& fields, Exchange& exchange) {
  const Field grammar = fields["grammar"] | fields["guided_grammar"] | fields["structured_outputs"]["grammar"];
  if (!grammar || grammar == "") return;
  exchange.request.grammar = grammar.text();
  exchange.field_names["grammar"] = grammar.path();
}

void read_choices(const Field& fields, Exchange& exchange) {
  const Field count = fields["n_cmpl"] | fields["n"];
  exchange.choices = std::max(exchange.choices, count.integer(0, kMaxReplies).value_or(1));
  if (exchange.choices > 1 && !exchange.writer->copy())
    count.refuse("above 1 is not supported in this protocol; send one request for each choice");
}

// Any of these replaces the budget that an effort gives.
void read_reasoning_budget(const Field& fields, Conversation& conversation) {
  std::optional<int> tightest;
  const auto read = [&](const Field& field) {
    const int budget = field.integer(-1).value_or(-1);
    if (budget >= 0) tightest = std::min(tightest.value_or(INT_MAX), budget);
  };
  for (const char* name : kReasoningBudgets) read(fields[name]);
  if (fields["thinking"].is_object()) read(fields["thinking"]["budget_tokens"]);
  if (fields["reasoning"].is_object()) read(fields["reasoning"]["max_tokens"]);
  if (tightest) conversation.reasoning_budget = tightest;
}

}  // namespace

void read_limits(const Field& fields, Exchange& exchange) {
  refuse_unsupported(fields);
  for (const char* name : kTokenLimits) read_token_limit(fields[name], exchange.request);
  for (const char* name : {"stop", "stop_sequences"}) read_stop_strings(fields[name], exchange);
  read_schemas(fields, exchange);
  read_grammar(fields, exchange);
  read_choices(fields, exchange);
  if (auto* chat = std::get_if<Conversation>(&exchange.request.prompt)) read_reasoning_budget(fields, *chat);
}

void limit_to_schema(const Field& schema, Exchange& exchange) {
  if (!schema || schema == "") return;
  const std::string text = schema.is_text() ? schema.text() : to_text(schema.object());
  if (text == "{}") return limit_to_object(schema, exchange);  // as llama-server reads it
  std::string& held = exchange.request.json_schema;
  if (!held.empty() && held != kAnyObject && held != text) {
    schema.refuse(fmt::format("differs from the schema in {}; send one of them", exchange.field_names["json_schema"]));
  }
  held = text;
  exchange.field_names["json_schema"] = schema.path();
}

void limit_to_object(const Field& field, Exchange& exchange) {
  if (!exchange.request.json_schema.empty()) return;
  exchange.request.json_schema = kAnyObject;
  exchange.field_names["json_schema"] = field.path();
}

}  // namespace hone
