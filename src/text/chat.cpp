#include "text/chat.h"

#include <algorithm>
#include <utility>

#include "hone/error.h"
#include "text/characters.h"
#include "text/dialects.h"
#include "text/history.h"
#include "text/template.h"

namespace hone {
namespace {

void escape_strings(Json& value, const Tokenizer& tokenizer) {
  if (value.is_string()) value = tokenizer.escape(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (Json& inner : value) escape_strings(inner, tokenizer);
  if (!value.is_object()) return;
  Json::object_t members;
  members.reserve(value.size());
  for (auto& [key, inner] : value.get_ref<Json::object_t&>()) {
    // A template may write a key as a tag.
    const std::string tag = tokenizer.escape('<' + key + '>');
    members.emplace_back(tag.substr(1, tag.size() - 2), std::move(inner));
  }
  value = std::move(members);
}

Json template_arguments(const Conversation& conversation) {
  if (conversation.template_arguments.empty()) return Json::object();
  std::optional<Json> arguments = parse_object(conversation.template_arguments);
  if (!arguments) throw InvalidRequest("template_arguments", "the template's arguments must be a JSON object");
  return std::move(*arguments);
}

}  // namespace

class Chat::Impl {
 public:
  Impl(const TextSettings& settings, std::string image_marker)
      : settings_(settings),
        tokenizer_(*settings.tokenizer),
        template_(settings.chat_template),
        image_marker_(std::move(image_marker)) {
    if (settings.chat_template.empty()) throw Error(settings.chat_error);
    probe_parts();
    find_turn_opener();
    probe_roles();
    probe_calls();
    probe_efforts();
  }

  [[nodiscard]] const ReplyFormat& format() const { return dialect_.reply; }
  [[nodiscard]] bool lists_tools() const { return abilities_.tools; }
  [[nodiscard]] WrittenCalls* written_calls() const { return abilities_.in_words ? &written_ : nullptr; }

  [[nodiscard]] Prompt prompt(const Conversation& conversation, std::optional<int> context,
                              const ImageStyle& images) const {
    Json variables = template_arguments(conversation);
    if (conversation.reasoning) variables["enable_thinking"] = *conversation.reasoning;
    if (conversation.reasoning_budget == 0) variables["enable_thinking"] = false;
    Prompt prompt{.reasoning_budget = conversation.reasoning_budget};
    if (variables.value("enable_thinking", Json()) == false) prompt.reasoning_budget = 0;
    // A model that always reasons is told to be brief, and then given no room.
    if (prompt.reasoning_budget == 0 && format().has_channels()) variables["reasoning_effort"] = "low";
    if (variables.contains("reasoning_effort"))
      variables.emplace("reasoning_strength", Json(variables["reasoning_effort"]));  // Muse's name
    if (std::ranges::count(refused_efforts_, variables.value("reasoning_effort", Json())) > 0) {
      variables.erase("reasoning_effort");
    }

    // Where a call has no token to forbid, the tools must go. Otherwise they stay, and so does the cached prefix.
    const bool hide_tools = conversation.tool_choice.mode == ToolChoice::Mode::none && !format().call_open.token &&
                            !format().has_channels();
    std::vector<Tool> tools = conversation.tools;
    std::erase_if(tools, [&](const Tool& tool) { return hide_tools || tool.deferred; });
    std::span<const Message> messages = conversation.messages;
    Message begun;
    const bool continues = conversation.continues.value_or(conversation.opens_reply);
    if (continues && !messages.empty() && messages.back().role == Role::assistant &&
        messages.back().tool_calls.empty()) {
      begun = messages.back();
      messages = messages.first(messages.size() - 1);
    }

    std::vector<Message> history = with_models_own(messages);
    const Replay written(written_calls(), history);
    history = adapt_history(history, tools, abilities_, example_call());
    const std::vector<std::string> remarks = take_remarks(history);
    std::string text;
    try {
      text = render(history, abilities_.tools ? tools : std::span<const Tool>(), std::move(variables),
                    conversation.opens_reply || continues);
    } catch (const Error& error) {
      throw InvalidRequest("messages", error.what());
    }
    text = with_remarks(text, remarks);
    if (conversation.opens_reply || continues) begin_reply(begun, text, prompt);
    encode(text, history, written, images, context, prompt);
    prompt.text = written.spelled_out(std::move(text), tokenizer_);
    find_messages(prompt);
    return prompt;
  }

 private:
  // As in Ollama, a request's system text replaces the model's, and the model's messages come before the request's.
  [[nodiscard]] std::vector<Message> with_models_own(std::span<const Message> messages) const {
    const auto said = std::ranges::find_if(messages, [](const Message& one) { return one.role != Role::system; });
    std::vector<Message> all(messages.begin(), said);
    if (all.empty() && !settings_.system.empty()) all.push_back({Role::system, settings_.system});
    all.insert(all.end(), settings_.messages.begin(), settings_.messages.end());
    all.insert(all.end(), said, messages.end());
    return all;
  }

  [[nodiscard]] std::string render(const std::vector<Message>& messages, std::span<const Tool> tools = {},
                                   Json variables = Json::object(), bool open_reply = true) const {
    // Without it, each user message would rewrite the turns before it, and lose their cache.
    variables.emplace("preserve_thinking", true);
    variables.emplace("documents", nullptr);
    variables["messages"] = template_messages(messages, dialect_.reasoning_field);
    variables["tools"] = template_tools(tools, abilities_);
    escape_strings(variables, tokenizer_);
    for (size_t i = 0; i < messages.size(); ++i) {
      if (abilities_.only_parts || !messages[i].images.empty())
        variables["messages"][i]["content"] = content_in_parts(messages[i]);
      if (messages[i].role == Role::assistant) write_into_content(messages[i], variables["messages"][i]);
    }
    variables["add_generation_prompt"] = open_reply;
    variables["bos_token"] = settings_.bos_token;
    variables["eos_token"] = settings_.eos_token;
    return template_.render(to_text(variables));
  }

  [[nodiscard]] std::string example_call() const {
    if (dialect_.described || abilities_.tools)
      return "<tool_call>\n{\"name\": NAME, \"arguments\": OBJECT}\n</tool_call>";
    const ToolCall example{"a1b2c3d4e", "NAME", R"({"KEY":"VALUE"})"};
    return write_calls({&example, 1}, format(), [](std::string_view text) { return std::string(text); });
  }

  // The reasoning and the calls that the template has no place for, as the model wrote them.
  void write_into_content(const Message& message, Json& entry) const {
    if (!entry["content"].is_string()) return;
    auto& content = entry["content"].get_ref<std::string&>();
    const Phrases& phrases = format().phrases;
    if (!abilities_.calls && !message.tool_calls.empty()) {
      const bool own_line = !content.empty() && format().syntax == CallSyntax::json && !format().call.listed;
      content += (own_line ? "\n" : "") + write_calls(message.tool_calls, format(),
                                                      [&](std::string_view text) { return tokenizer_.escape(text); });
    }
    if (dialect_.reasoning_field.empty() && !message.reasoning.empty())
      content.insert(0, phrases.open_reasoning + tokenizer_.escape(message.reasoning) + phrases.close_reasoning);
    if (!abilities_.calls) entry.erase("tool_calls");
  }

  // A list of texts and images or, for a template that takes none, one text with the images' markers in it.
  [[nodiscard]] Json content_in_parts(const Message& message) const {
    Json parts = Json::array();
    std::string joined;
    size_t from = 0;
    const auto add_text = [&](size_t to) {
      const std::string text = tokenizer_.escape(std::string_view(message.content).substr(from, to - from));
      if (!text.empty() || message.images.empty()) parts.push_back({{"type", "text"}, {"text", text}});
      joined += text;
      from = to;
    };
    for (const Image& image : message.images) {
      add_text(image.position);
      parts.push_back({{"type", "image"}});
      joined += image_marker_;
    }
    add_text(message.content.size());
    const bool listed = message.role == Role::tool ? abilities_.result_parts : abilities_.parts;
    return listed || abilities_.only_parts ? parts : Json(joined);
  }

  // Each marker gives way to its image's tiles. Users' text is escaped, so it holds none.
  void encode(std::string_view text, std::span<const Message> history, const Replay& written, const ImageStyle& images,
              std::optional<int> context, Prompt& prompt) const {
    std::vector<Token>& tokens = prompt.tokens;
    std::string unread;
    const auto append = [&](std::string_view part, std::span<const Token> after) {
      const std::vector<Token> more = tokenizer_.encode(part, context, /*escaped=*/true);
      const bool first = tokens.empty();
      tokens.insert(tokens.end(), more.begin(), more.end());
      if (first) tokens = tokenizer_.with_start(std::move(tokens));
      tokens.insert(tokens.end(), after.begin(), after.end());
    };
    const auto read = [&] {
      append(written.split(unread, append), {});
      unread.clear();
    };
    for (const Message& message : history) {
      for (const Image& image : message.images) {
        const size_t marker = text.find(image_marker_);
        if (marker == std::string_view::npos)
          throw InvalidRequest("messages", "the model's chat template leaves out an image");
        const ImageStyle::Tiles tiles = images.describe(image);
        unread += text.substr(0, marker);
        text.remove_prefix(marker + image_marker_.size());
        for (const std::string& before : std::span(tiles.texts).first(tiles.texts.size() - 1)) {
          unread += before;
          read();
          prompt.tiles.push_back(static_cast<int>(tokens.size()));
          tokens.insert(tokens.end(), tiles.tokens, images.placeholder);
        }
        unread = tiles.texts.back();
        if (context && std::ssize(tokens) > *context) throw ContextOverflow(static_cast<int>(tokens.size()), *context);
      }
    }
    unread += text;
    read();
  }

  // Empty if the template refuses.
  [[nodiscard]] std::string attempt(const std::vector<Message>& messages, std::span<const Tool> tools = {},
                                    Json variables = Json::object()) const {
    try {
      return render(messages, tools, std::move(variables));
    } catch (const Error&) {
      return {};
    }
  }

  void find_turn_opener() {
    const std::vector<Message> question{{.content = "?"}};
    const std::string closed = render(question, {}, Json::object(), false);
    const std::string open = render(question);
    if (open.size() <= closed.size() || !open.starts_with(closed)) return;
    const std::vector<Token> header = tokenizer_.encode(trim_start(std::string_view(open).substr(closed.size())));
    if (!header.empty() && tokenizer_.is_control(header[0])) turn_opener_ = header[0];
  }

  // Each ability is assumed, and then tried.
  void probe_parts() {
    const Message user{Role::user, "Probe-U"};
    if (!contains(attempt({user}), user.content)) {
      abilities_.only_parts = true;
      abilities_.only_parts = contains(attempt({user}), user.content);
    }
    if (image_marker_.empty()) return;
    const auto shows = [&](std::vector<Message> history, Role role) {
      history.push_back(
          {.role = role, .content = "Probe-BProbe-E", .tool_call_id = "a1b2c3d4e", .images = {{nullptr, 7}}});
      const std::string text = attempt(history);
      return has_in_order(text, {"Probe-B", image_marker_, "Probe-E"}) &&
             text.find(image_marker_) == text.rfind(image_marker_);
    };
    abilities_.parts = shows({}, Role::user);
    abilities_.result_parts =
        shows({user, {.role = Role::assistant, .tool_calls = {{"a1b2c3d4e", "probe", "{}"}}}}, Role::tool);
  }

  void probe_roles() {
    const Message system{Role::system, "Probe-S"};
    const Message user{Role::user, "Probe-U"};
    const Message assistant{Role::assistant, "Probe-A"};
    abilities_.system = contains(attempt({system, user}), system.content);
    abilities_.late_system =
        has_in_order(attempt({user, assistant, system, user}), {assistant.content, system.content, user.content});
    abilities_.any_opening = contains(attempt({assistant}), assistant.content) && !attempt({system}).empty();
    abilities_.repeated_roles = has_in_order(attempt({user, {Role::user, "Probe-W"}}), {user.content, "Probe-W"});
  }

  void probe_calls() {
    const std::vector<Tool> tools{
        {"probe", "Probe-D", R"({"type":"object","properties":{"key":{"type":"string","description":"Key."}}})"}};
    const ToolCall call{"a1b2c3d4e", "probe", R"({"key":"Probe-V"})"};
    const Message user{Role::user, "Probe-U"};
    const Message result{.role = Role::tool, .content = "Probe-R", .tool_call_id = call.id};
    const auto with = [&](std::vector<ToolCall> calls, std::string content = "", std::string reasoning = "") {
      return attempt({user, {Role::assistant, std::move(content), std::move(reasoning), std::move(calls)}, result},
                     tools);
    };
    const std::string text = with({call});
    const std::string_view turn = std::string_view(text).substr(std::min(text.rfind("Probe-U"), text.size()));
    const bool lists = contains(attempt({user}, tools), "Probe-D");
    const bool writes = has_in_order(turn, {"Probe-V", "Probe-R"});
    dialect_ = recognise_dialect(settings_.chat_template, writes ? turn : "", lists, tokenizer_);
    // Hone can show no example of the other syntaxes.
    const bool shown = format().syntax == CallSyntax::named || format().call.listed;
    if (!lists && !shown) dialect_ = recognise_dialect(settings_.chat_template, "", false, tokenizer_);
    if (!dialect_.described && dialect_.reasoning_field == "reasoning_content" &&
        !contains(with({call}, "", "Probe-T"), "Probe-T")) {
      const std::string usual = std::exchange(dialect_.reasoning_field, "thinking");
      if (!contains(with({call}, "", "Probe-T"), "Probe-T")) dialect_.reasoning_field = usual;
    }
    abilities_.in_words = dialect_.described;
    abilities_.calls = writes;
    abilities_.results = contains(turn, "Probe-R");
    abilities_.long_ids = format().call_open.spelling != "[TOOL_CALLS]";
    const std::string twice = with({call, call});
    const Tool numbered{"probe", "", R"({"type":"object","properties":{"key":{"enum":[1],"default":1}}})"};
    abilities_.tools = lists && !dialect_.described;
    abilities_.parallel_calls = twice.find("Probe-V") != twice.rfind("Probe-V");
    abilities_.stray_results = contains(attempt({user, result}, tools), result.content);
    abilities_.typed_defaults = !attempt({user}, {&numbered, 1}).empty();
    if (dialect_.call_start.empty()) return;
    abilities_.remarks = has_in_order(with({call}, "Probe-A"), {"Probe-A", "Probe-V"});
    abilities_.reasoned_remarks = has_in_order(with({call}, "Probe-A", "Probe-T"), {"Probe-A", "Probe-V"});
  }

  void probe_efforts() {
    if (!contains(settings_.chat_template, "reasoning_effort")) return;
    for (const char* effort : {"low", "medium", "high"}) {
      const bool refused = attempt({{Role::user, "?"}}, {}, {{"reasoning_effort", effort}}).empty();
      if (refused) refused_efforts_.emplace_back(effort);
    }
  }

  // Takes out the texts that the template would refuse, or put after their calls. Returns one for each call.
  [[nodiscard]] std::vector<std::string> take_remarks(std::vector<Message>& history) const {
    std::vector<std::string> remarks;
    for (Message& message : history) {
      if (message.tool_calls.empty() || dialect_.call_start.empty()) continue;
      const bool shown = message.reasoning.empty() ? abilities_.remarks : abilities_.reasoned_remarks;
      remarks.push_back(shown ? "" : std::exchange(message.content, {}));
      if (!format().call.listed || format().has_channels())
        remarks.resize(remarks.size() + message.tool_calls.size() - 1);
    }
    return remarks;
  }

  // Puts them where the model wrote them. The calls are counted from the end, since the head may show an example.
  [[nodiscard]] std::string with_remarks(std::string_view text, std::span<const std::string> remarks) const {
    std::vector<size_t> calls;
    const std::string& sign = dialect_.call_sign.empty() ? dialect_.call_start : dialect_.call_sign;
    for (size_t at = 0; !remarks.empty() && (at = text.find(sign, at)) != std::string_view::npos; ++at) {
      calls.push_back(std::min(text.rfind(dialect_.call_start, at), at));
    }
    remarks = remarks.last(std::min(remarks.size(), calls.size()));
    std::string whole;
    size_t from = 0;
    for (auto call = calls.end() - std::ssize(remarks); const std::string& remark : remarks) {
      whole += text.substr(from, *call - from);
      if (!remark.empty()) whole += dialect_.remark_open + tokenizer_.escape(remark) + dialect_.remark_close;
      from = *call++;
    }
    return whole += text.substr(from);
  }

  // Writes what the reply already holds, and closes any reasoning that is over, or was never wanted.
  void begin_reply(const Message& begun, std::string& text, Prompt& prompt) const {
    const Phrases& phrases = format().phrases;
    if (!phrases.open_reasoning.empty() && !trim_end(text).ends_with(trim(phrases.close_reasoning))) {
      const bool open = trim_end(text).ends_with(trim(phrases.open_reasoning));
      prompt.start = open ? ReplyStart::reasoning : ReplyStart::either;
      if (!begun.reasoning.empty()) {
        text += (open ? "" : phrases.open_reasoning) + tokenizer_.escape(begun.reasoning);
        prompt.start = ReplyStart::reasoning;
      }
      if (prompt.start == ReplyStart::reasoning && (!begun.content.empty() || prompt.reasoning_budget == 0)) {
        text += phrases.close_reasoning + phrases.next_part;
        prompt.start = phrases.open_answer.empty() ? ReplyStart::answer : ReplyStart::either;
      }
    }
    if (begun.content.empty()) return;
    text += phrases.open_answer + tokenizer_.escape(begun.content);
    prompt.start = ReplyStart::answer;
    prompt.answer_so_far = begun.content;
  }

  // Only the template writes control tokens, so they show where its turns begin.
  void find_messages(Prompt& prompt) const {
    const std::span<const Token> tokens = prompt.tokens;
    std::vector<int>& starts = prompt.message_starts;
    int after_result = 0;
    for (int at = 0; std::cmp_less(at, tokens.size()); ++at) {
      const bool follows_end = at == 0 || std::ranges::binary_search(settings_.stop_tokens, tokens[at - 1]);
      const bool opens_turn = turn_opener_ ? tokens[at] == *turn_opener_ : follows_end;
      if (opens_turn || tokens[at] == dialect_.result_open) starts.push_back(at);
      if (tokens[at] == dialect_.result_close) after_result = at + 1;
    }
    if (starts.empty()) return;
    if (after_result > starts.back()) starts.push_back(after_result);  // the reply has no header
    const auto first_said = std::ranges::find_if_not(starts, [&](size_t start) {
      const auto header = tokens.subspan(std::min(start + 1, tokens.size()));
      const std::string role = tokenizer_.decode(header.first(std::min<size_t>(header.size(), 9)));
      return role.starts_with("system") || role.starts_with("developer");
    });
    if (first_said != starts.begin() && first_said != starts.end()) prompt.preamble = *first_said;
    starts[0] = 0;
  }

  TextSettings settings_;
  const Tokenizer& tokenizer_;
  Template template_;
  std::string image_marker_;
  std::optional<Token> turn_opener_;
  TemplateAbilities abilities_;
  Dialect dialect_;
  std::vector<Json> refused_efforts_;
  mutable WrittenCalls written_;
};

Chat::Chat(const TextSettings& settings, std::string image_marker)
    : impl_(std::make_unique<Impl>(settings, std::move(image_marker))) {}
Chat::~Chat() = default;

Prompt Chat::prompt(const Conversation& conversation, std::optional<int> context, const ImageStyle& images) const {
  return impl_->prompt(conversation, context, images);
}
const ReplyFormat& Chat::reply_format() const { return impl_->format(); }

bool Chat::lists_tools() const { return impl_->lists_tools(); }

WrittenCalls* Chat::written_calls() const { return impl_->written_calls(); }

}  // namespace hone
