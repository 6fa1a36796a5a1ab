#include "text/dialects.h"

#include <algorithm>

#include "text/characters.h"
#include "text/request_json.h"

namespace hone {
namespace {

constexpr std::string_view kDsml = "｜DSML｜";  // a token within each of DeepSeek-V3.2's tags

// Each known dialect, as data, with the markers of one vocabulary.
class KnownDialects {
 public:
  explicit KnownDialects(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  [[nodiscard]] Marker marker(const std::string& spelling) const {
    const size_t at = spelling.find(kDsml);
    if (at == std::string::npos) return {spelling, tokenizer_.find(spelling)};
    return {spelling, tokenizer_.find(kDsml), at, spelling.size() - at - kDsml.size()};
  }

  // Those that are known by a template's writing the very same.
  [[nodiscard]] std::vector<Dialect> exact() const {
    return {glm(""),
            glm("\n"),
            invocations("minimax:tool_call", ""),
            dsml(),
            muse(),
            mistral(""),
            mistral("[CALL_ID]"),
            json_list("[TOOL_CALLS]", ""),
            json_list("<TOOLCALL>", "</TOOLCALL>"),
            deepseek(markup({"<｜tool▁call▁begin｜>"}), markup({"<｜tool▁sep｜>"}), {}, {}),
            deepseek(markup({"<｜tool▁call▁begin｜>", "function", "<｜tool▁sep｜>"}), markup({"\n", "```json", "\n"}),
                     markup({"\n", "```"}), markup({"\n"})),
            lfm()};
  }

  // Qwen's, in either syntax.
  [[nodiscard]] Dialect tagged(CallSyntax syntax) const {
    return {.reply = {.call_open = marker("<tool_call>"), .call_close = marker("</tool_call>"), .syntax = syntax}};
  }

  // GLM's and Laguna's.
  [[nodiscard]] Dialect glm(const std::string& gap) const {
    Dialect dialect = tagged(CallSyntax::xml);
    dialect.reply.call = {.before_name = {},
                          .after_name = markup({gap}),
                          .end = {},
                          .before_key = markup({"<arg_key>"}),
                          .after_key = markup({"</arg_key>", gap, "<arg_value>"}),
                          .value_end = marker("</arg_value>"),
                          .after_value = markup({gap})};
    return dialect;
  }

  // MiniMax's, and with a `prefix` in each tag, DeepSeek-V3.2's and Muse's.
  [[nodiscard]] Dialect invocations(const std::string& outer, const std::string& prefix) const {
    const CallMarkup call{.before_name = markup({'<' + prefix + "invoke name=\""}),
                          .after_name = markup({"\">", "\n"}),
                          .end = markup({"</" + prefix + "invoke>"}),
                          .before_key = markup({'<' + prefix + "parameter name=\""}),
                          .after_key = markup({"\">"}),
                          .value_end = marker("</" + prefix + "parameter>"),
                          .listed = true,
                          .list_open = markup({"\n"}),
                          .separator = markup({"\n"}),
                          .list_close = markup({"\n"})};
    return {.reply = {.call_open = marker('<' + prefix + outer + '>'),
                      .call_close = marker("</" + prefix + outer + '>'),
                      .syntax = CallSyntax::xml,
                      .call = call}};
  }

  [[nodiscard]] Dialect dsml() const {
    Dialect dialect = invocations("function_calls", std::string(kDsml));
    dialect.reply.call.after_key = markup({R"(" string="true">)"});
    dialect.reply.call.after_json_key = markup({R"(" string="false">)"});
    return dialect;
  }

  [[nodiscard]] Dialect muse() const {
    Dialect dialect = invocations("function_calls", "atem:");
    ReplyFormat& reply = dialect.reply;
    dialect.call_sign = reply.call_open.spelling;
    reply.call.list_open = {std::exchange(reply.call_open, {}), {"\n"}};
    reply.channels = {.start = marker("<|start|>"),
                      .body = marker("<|message|>"),
                      .end = marker("<|eom|>"),
                      .reasoning = "self",
                      .answer = "user",
                      .recipient = "to="};
    reply.phrases = {.open_reasoning = " to=self<|message|>",
                     .close_reasoning = "<|eom|>",
                     .next_part = "<|start|>assistant",
                     .open_answer = " to=user<|message|>"};
    dialect.call_start = "<|start|>";
    dialect.remark_open = "<|start|>assistant to=user<|message|>";
    dialect.remark_close = "<|eom|>";
    return dialect;
  }

  [[nodiscard]] Dialect mistral(const std::string& id) const {
    return {.reply = {.call_open = marker("[TOOL_CALLS]"),
                      .syntax = CallSyntax::named,
                      .call = {.before_name = {}, .after_name = markup({"[ARGS]"}), .end = {}, .id = marker(id)}},
            .call_start = "[TOOL_CALLS]"};
  }

  // Mistral's before Small 3.2, Nemotron Nano 2's and Granite 3's.
  [[nodiscard]] Dialect json_list(const std::string& open, const std::string& close) const {
    const bool is_mistral = open == "[TOOL_CALLS]";
    return {.reply = {.call_open = marker(open), .call_close = marker(close), .call = bracketed(is_mistral)},
            .call_start = is_mistral ? open : ""};
  }

  [[nodiscard]] Dialect deepseek(Markup before_name, Markup after_name, Markup end, Markup separator) const {
    end.push_back(marker("<｜tool▁call▁end｜>"));
    return {.reply = {.call_open = marker("<｜tool▁calls▁begin｜>"),
                      .call_close = marker("<｜tool▁calls▁end｜>"),
                      .syntax = CallSyntax::named,
                      .call = {.before_name = std::move(before_name),
                               .after_name = std::move(after_name),
                               .end = std::move(end),
                               .listed = true,
                               .separator = std::move(separator)}}};
  }

  [[nodiscard]] Dialect lfm() const {
    return {.reply = {.call_open = marker("<|tool_call_start|>"),
                      .call_close = marker("<|tool_call_end|>"),
                      .syntax = CallSyntax::python,
                      .call = bracketed(false)}};
  }

  [[nodiscard]] Dialect gemma4() const {
    return {.reply = {.reasoning_open = marker("<|channel>"),
                      .reasoning_close = marker("<channel|>"),
                      .call_open = marker("<|tool_call>"),
                      .call_close = marker("<tool_call|>"),
                      .syntax = CallSyntax::delimited,
                      .quote = marker("<|\"|>"),
                      .reasoning_label = "thought",
                      .reasons_again = true,
                      .phrases = {.open_reasoning = "<|channel>thought\n", .close_reasoning = "\n<channel|>"}},
            .call_start = "<|tool_call>",
            .result_open = tokenizer_.find("<|tool_response>"),
            .result_close = tokenizer_.find("<tool_response|>")};
  }

  [[nodiscard]] Dialect harmony() const {
    return {.reply = {.syntax = CallSyntax::addressed,
                      .channels = {.start = marker("<|start|>"),
                                   .channel = marker("<|channel|>"),
                                   .constrain = marker("<|constrain|>"),
                                   .body = marker("<|message|>"),
                                   .end = marker("<|end|>"),
                                   .reasoning = "analysis",
                                   .answer = "final",
                                   .aside = "commentary",
                                   .recipient = "to=functions."},
                      .phrases = {.open_reasoning = "<|channel|>analysis<|message|>",
                                  .close_reasoning = "<|end|>",
                                  .next_part = "<|start|>assistant",
                                  .open_answer = "<|channel|>final<|message|>"}},
            .reasoning_field = "thinking",
            .call_start = "<|start|>assistant to=",
            .remark_open = "<|start|>assistant<|channel|>commentary<|message|>",
            .remark_close = "<|end|>"};
  }

 private:
  [[nodiscard]] Markup markup(std::initializer_list<std::string> spellings) const {
    Markup all;
    for (const std::string& spelling : spellings) {
      if (!spelling.empty()) all.push_back(Marker{spelling}.is_gap() ? Marker{spelling} : marker(spelling));
    }
    return all;
  }

  static CallMarkup bracketed(bool id_member) {
    return {.listed = true,
            .list_open = {{"["}},
            .separator = {{","}, {" "}},
            .list_close = {{"]"}},
            .id_member = id_member};
  }

  const Tokenizer& tokenizer_;
};

// Envelopes and delimited strings cannot be told from text by their spelling.
bool has_tokens(const ReplyFormat& reply) {
  const auto& [start, channel, constrain, body, end, reasoning, answer, aside, recipient] = reply.channels;
  return std::ranges::all_of(std::array{&reply.quote, &start, &channel, &constrain, &body, &end},
                             [](const Marker* one) { return one->empty() || one->token; });
}

std::string spelled(const Markup& markup) {
  std::string text;
  for (const Marker& marker : markup) text += marker.spelling;
  return text;
}

// As Python prints a value, but for a dictionary, which LFM's own template writes as JSON.
std::string python_value(const Json& value) {
  if (value.is_boolean()) return value == true ? "True" : "False";
  return value.is_null() ? "None" : to_spaced_text(value);
}

std::string write_call(const ToolCall& call, const ReplyFormat& format,
                       const std::function<std::string(std::string_view)>& escape) {
  const CallMarkup& markup = format.call;
  const Json arguments = parse_object(call.arguments).value_or(Json::object());
  const std::string json = escape(to_spaced_text(arguments));
  if (format.syntax == CallSyntax::json) {
    return "{\"name\": " + escape(json_quote(call.name)) + ", \"arguments\": " + json +
           (markup.id_member ? ", \"id\": " + json_quote(call.id) : "") + '}';
  }
  if (format.syntax == CallSyntax::python) {
    std::string list;
    for (const auto& [key, value] : arguments.items())
      list += (list.empty() ? "" : ", ") + key + '=' + python_value(value);
    return escape(call.name + '(' + list + ')');
  }
  std::string text = spelled(markup.before_name) + escape(call.name) +
                     (markup.id.empty() ? "" : markup.id.spelling + call.id) + spelled(markup.after_name);
  if (format.syntax == CallSyntax::named) return text + json + spelled(markup.end);
  for (const auto& [key, value] : arguments.items()) {
    const bool typed = !value.is_string() && !markup.after_json_key.empty();
    text += spelled(markup.before_key) + escape(key) + spelled(typed ? markup.after_json_key : markup.after_key) +
            escape(value.is_string() ? value.get<std::string>() : to_spaced_text(value)) + markup.value_end.spelling +
            spelled(markup.after_value);
  }
  return text + spelled(markup.end);
}

Dialect by_calls(std::string_view source, std::string_view sample, bool lists_tools, const KnownDialects& known) {
  if (has_in_order(sample, {"<tool_call>", "<function=probe>", "<parameter=key>\nProbe-V\n"}))
    return known.tagged(CallSyntax::xml);
  // Python's strings may have either quote.
  std::string requoted(sample);
  std::ranges::replace(requoted, '\'', '"');
  const ToolCall probe{"a1b2c3d4e", "probe", R"({"key":"Probe-V"})"};
  for (const Dialect& dialect : known.exact()) {
    const std::string written =
        write_calls({&probe, 1}, dialect.reply, [](std::string_view text) { return std::string(text); });
    if (contains(requoted, written) && has_tokens(dialect.reply)) return dialect;
  }
  if (has_in_order(sample, {"<tool_call>", "\"name\"", "\"arguments\""})) return known.tagged(CallSyntax::json);
  if (contains(sample, R"({"name": "probe", "parameters")")) return {.reply = {.arguments_key = "parameters"}};
  if (contains(sample, R"(<|tool_call>call:probe{key:<|"|>Probe-V)") && has_tokens(known.gemma4().reply))
    return known.gemma4();
  if (has_in_order(sample, {"to=functions.probe", "<|message|>"}) && has_tokens(known.harmony().reply))
    return known.harmony();

  // Some templates list the tools, and leave it to their caller to write the calls.
  if (sample.empty() && lists_tools) {
    if (known.lfm().reply.call_open.token) return known.lfm();
    if (contains(source, "<|tool_call|>")) return known.json_list("<|tool_call|>", "");
    if (contains(source, "<tool_call>")) return known.tagged(CallSyntax::json);
  }
  return {.reply = {.call_open = {"<tool_call>"}, .call_close = {"</tool_call>"}}, .described = true};
}

}  // namespace

std::string write_calls(std::span<const ToolCall> calls, const ReplyFormat& format,
                        const std::function<std::string(std::string_view)>& escape) {
  const CallMarkup& markup = format.call;
  const std::string gap = format.syntax == CallSyntax::json && !markup.listed ? "\n" : "";
  const std::string open = format.call_open.spelling + gap + spelled(markup.list_open);
  const std::string close = spelled(markup.list_close) + gap + format.call_close.spelling;
  std::string text;
  for (const ToolCall& call : calls)
    text += (text.empty()    ? open
             : markup.listed ? spelled(markup.separator)
                             : close + gap + open) +
            write_call(call, format, escape);
  return text + close;
}

Dialect recognise_dialect(std::string_view source, std::string_view sample, bool lists_tools,
                          const Tokenizer& tokenizer) {
  const KnownDialects known(tokenizer);
  Dialect dialect = by_calls(source, sample, lists_tools, known);
  ReplyFormat& reply = dialect.reply;
  if (!reply.phrases.open_reasoning.empty()) return dialect;
  if (contains(source, "think>")) {
    reply.reasoning_open = known.marker("<think>");
    reply.reasoning_close = known.marker("</think>");
    reply.phrases = {.open_reasoning = "<think>\n", .close_reasoning = "\n</think>", .next_part = "\n\n"};
  } else if (contains(source, "[THINK]")) {
    reply.reasoning_open = known.marker("[THINK]");
    reply.reasoning_close = known.marker("[/THINK]");
    reply.phrases = {.open_reasoning = "[THINK]", .close_reasoning = "[/THINK]"};
    dialect.reasoning_field.clear();
  }
  return dialect;
}

}  // namespace hone
