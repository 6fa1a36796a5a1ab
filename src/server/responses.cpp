// OpenAI's Responses. The model knows only functions: a custom tool becomes a function of one string,
// and a tool in a namespace becomes one with a longer name.
#include <fmt/core.h>

#include <mutex>

#include "base/log.h"
#include "server/attachments.h"
#include "server/common_fields.h"
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "server/server.h"

namespace hone {
namespace {

constexpr const char* kCustomSchema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false})";

// A tool as the client declared it.
struct Declared {
  std::string space;
  std::string name;
  bool custom = false;
};
using Declarations = std::map<std::string, Declared>;  // by the name that the model sees

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() ? name : fmt::format("{}__{}", space, name);
}

// Reads the value of {"input": "..."} while it is being written.
class InputDecoder {
 public:
  // What `arguments`, which only grows, adds to the value since the last call.
  std::string more(const std::string& arguments) {
    if (at_ == 0) {
      const size_t quote = arguments.find('"', arguments.find(':'));
      if (quote == std::string::npos) return "";
      at_ = quote + 1;
    }
    const size_t from = at_;
    while (at_ < arguments.size() && arguments[at_] != '"') {
      const size_t size = character_size(std::string_view(arguments).substr(at_));
      if (at_ + size > arguments.size()) break;
      at_ += size;
    }
    const auto piece = parse_object(fmt::format(R"({{"piece":"{}"}})", arguments.substr(from, at_ - from)));
    return piece ? piece->at("piece") : "";
  }

 private:
  static size_t character_size(std::string_view rest) {
    if (rest[0] != '\\') return 1;
    if (!rest.starts_with("\\u")) return 2;
    const bool pair =
        rest.size() >= 4 && (rest[2] == 'd' || rest[2] == 'D') && rest.substr(3, 1).find_first_of("89abAB") == 0;
    return pair ? 12 : 6;
  }

  size_t at_ = 0;
};

class ResponseWriter final : public ReplyWriter {
 public:
  // With a `store`, the response goes there at its end, together with `history`.
  ResponseWriter(const Field& body, Declarations tools, ResponseStore* store, std::vector<Message> history)
      : ReplyWriter("resp_"), tools_(std::move(tools)), store_(store), history_(std::move(history)) {
    echoed_ = {
        {"tools", Json::array()}, {"tool_choice", "auto"}, {"parallel_tool_calls", true}, {"store", store != nullptr}};
    for (const char* key : {"tools", "tool_choice", "parallel_tool_calls", "instructions", "max_output_tokens",
                            "metadata", "reasoning", "temperature", "text", "top_p", "previous_response_id"}) {
      if (body[key]) echoed_[key] = body[key].json();
    }
  }

  void begin() override {
    emit("created", {{"response", response("in_progress")}});
    keep_alive();
  }

  // Codex ignores comment lines, but not this.
  void keep_alive() override { emit("in_progress", {{"response", response("in_progress")}}); }

  void fail(const ApiError& error) override {
    Json failed = response("failed");
    failed["error"] = {{"code", "server_error"}, {"message", error.message}};
    emit("failed", {{"response", std::move(failed)}});
  }

  [[nodiscard]] Json whole() const override {
    const Usage& usage = end_.usage;
    Json body = response(status());
    if (cut_short()) body["incomplete_details"] = {{"reason", "max_output_tokens"}};
    body["output"] = done_;
    body["usage"] = {{"input_tokens", usage.prompt_tokens},
                     {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
                     {"output_tokens", usage.completion_tokens},
                     {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                     {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
    body["timings"] = timings();
    return body;
  }

 private:
  // The names that differ between the kinds of output item.
  struct Shape {
    const char* type;
    const char* id_prefix;
    const char* events;
    const char* value;
  };
  static constexpr Shape kReasoning{"reasoning", "rs", "reasoning_text", "text"};
  static constexpr Shape kMessage{"message", "msg", "output_text", "text"};
  static constexpr Shape kFunction{"function_call", "fc", "function_call_arguments", "arguments"};
  static constexpr Shape kCustom{"custom_tool_call", "ctc", "custom_tool_call_input", "input"};

  void opened(const ReplyPart& part) override {
    if (part.kind == ReplyPart::Kind::call) {
      const auto found = tools_.find(part.name);
      tool_ = found == tools_.end() ? Declared{.name = part.name} : found->second;
      shape_ = tool_.custom ? &kCustom : &kFunction;
    } else {
      shape_ = part.kind == ReplyPart::Kind::text ? &kMessage : &kReasoning;
    }
    decoder_ = {};
    value_.clear();
    emit("output_item.added", {{"output_index", done_.size()}, {"item", item(part, "in_progress")}});
    if (part.kind != ReplyPart::Kind::call) emit_for(part, "content_part.added", {{"part", content()}});
  }

  void extended(const ReplyPart& part, const std::string& piece) override {
    const std::string delta = shape_ == &kCustom ? decoder_.more(part.text) : piece;
    value_ += delta;
    if (!delta.empty()) emit_value(part, "delta", {{"delta", delta}});
  }

  void closed(const ReplyPart& part) override {
    Json whole_value = {{shape_->value, value_}};
    if (shape_ == &kFunction) whole_value["name"] = tool_.name;
    emit_value(part, "done", std::move(whole_value));
    Json done = item(part, status());
    if (part.kind != ReplyPart::Kind::call) {
      emit_for(part, "content_part.done", {{"part", content()}});
      done["content"].push_back(content());
    }
    emit("output_item.done", {{"output_index", done_.size()}, {"item", done}});
    done_.push_back(std::move(done));
  }

  void finished() override {
    if (store_ != nullptr) store_->add({id_, whole(), std::move(history_)});
    emit(status(), {{"response", whole()}});
  }

  [[nodiscard]] bool cut_short() const { return end_.reason == FinishReason::length; }
  [[nodiscard]] const char* status() const { return cut_short() ? "incomplete" : "completed"; }
  [[nodiscard]] std::string item_id() const {
    return fmt::format("{}{}{}", shape_->id_prefix, id_.substr(id_.find('_')), done_.size());
  }

  [[nodiscard]] Json response(const char* status) const {
    Json body = {
        {"id", id_},      {"object", "response"},    {"created_at", created_}, {"status", status},
        {"model", model}, {"output", Json::array()}, {"error", nullptr},       {"incomplete_details", nullptr}};
    body.update(echoed_);
    return body;
  }

  [[nodiscard]] Json item(const ReplyPart& part, const char* status) const {
    Json item = {{"id", item_id()}, {"type", shape_->type}, {"status", status}};
    if (part.kind == ReplyPart::Kind::call) {
      item.update({{"call_id", part.call_id}, {"name", tool_.name}, {shape_->value, value_}});
      if (!tool_.space.empty()) item["namespace"] = tool_.space;
      return item;
    }
    if (shape_ == &kMessage) item["role"] = "assistant";
    if (shape_ == &kReasoning) item["summary"] = Json::array();
    item["content"] = Json::array();
    return item;
  }

  [[nodiscard]] Json content() const {
    Json content = {{"type", shape_->events}, {"text", value_}};
    if (shape_ == &kMessage) content["annotations"] = Json::array();
    return content;
  }

  void emit_value(const ReplyPart& part, std::string_view stage, Json data) {
    if (shape_ == &kMessage) data["logprobs"] = Json::array();
    emit_for(part, fmt::format("{}.{}", shape_->events, stage), std::move(data));
  }

  void emit_for(const ReplyPart& part, std::string_view name, Json data) {
    data["item_id"] = item_id();
    data["output_index"] = done_.size();
    if (part.kind != ReplyPart::Kind::call) data["content_index"] = 0;
    emit(name, std::move(data));
  }

  void emit(std::string_view name, Json data) {
    data["type"] = fmt::format("response.{}", name);
    data["sequence_number"] = sequence_++;
    send_typed(data);
  }

  Declarations tools_;
  ResponseStore* store_;
  std::vector<Message> history_;
  Json echoed_;
  Json done_ = Json::array();
  int sequence_ = 0;
  // The open item.
  const Shape* shape_ = nullptr;
  Declared tool_;
  InputDecoder decoder_;
  std::string value_;
};

Tool read_custom_tool(const Field& field) {
  Tool tool{field["name"].text(), field["description"].text_or_empty(), kCustomSchema};
  if (const Field grammar = field["format"]["definition"]) {
    append_text(tool.description, fmt::format("The input must follow this grammar:\n{}", grammar.text()));
  }
  return tool;
}

void read_tools(const Field& list, const std::string& space, std::vector<Tool>& tools, Declarations& declarations) {
  for (const Field& field : list.items()) {
    const std::string type = field["type"].text();
    if (type == "namespace" && space.empty()) {
      const size_t first = tools.size();
      read_tools(field["tools"], field["name"].text(), tools, declarations);
      // What is said of the namespace stands once, with its first tool.
      if (tools.size() > first) append_text(tools[first].description, field["description"].text_or_empty());
    } else if (type == "function" || type == "custom") {
      Tool tool = type == "custom" ? read_custom_tool(field) : read_tool(field, field["parameters"]);
      Declared declared{space, tool.name, type == "custom"};
      tool.name = flat_name(space, tool.name);
      declarations[tool.name] = std::move(declared);
      tools.push_back(std::move(tool));
    } else {
      static std::once_flag warned;
      std::call_once(warned, [] { logger().warn("hosted tools, such as web_search, are left out of prompts"); });
    }
  }
}

// One turn of the model's is several items: its reasoning, then its text, then its calls.
Message& turn_for(ReplyPart::Kind kind, std::vector<Message>& messages) {
  const bool continues =
      !messages.empty() && messages.back().role == Role::assistant &&
      (kind != ReplyPart::Kind::reasoning || (messages.back().content.empty() && messages.back().tool_calls.empty()));
  return continues ? messages.back() : messages.emplace_back(Message{.role = Role::assistant});
}

void read_item(const Field& item, std::vector<Message>& messages) {
  const Field type = item["type"];
  if (!type || type == "message") {
    Message message = read_content(read_role(item["role"]), item["content"]);
    if (message.role == Role::assistant) {
      append_text(turn_for(ReplyPart::Kind::text, messages).content, message.content);
    } else {
      messages.push_back(std::move(message));
    }
  } else if (type == "reasoning") {
    const std::string text = read_content(Role::assistant, item["content"]).content;
    turn_for(ReplyPart::Kind::reasoning, messages).reasoning +=
        text.empty() ? read_content(Role::assistant, item["summary"]).content : text;
  } else if (type == "function_call" || type == "custom_tool_call") {
    turn_for(ReplyPart::Kind::call, messages)
        .tool_calls.push_back({item["call_id"].text_or_empty(),
                               flat_name(item["namespace"].text_or_empty(), item["name"].text_or_empty()),
                               type == "function_call" ? read_arguments(item["arguments"])
                                                       : to_text({{"input", item["input"].text_or_empty()}})});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.emplace_back(read_content(Role::tool, item["output"])).tool_call_id = item["call_id"].text_or_empty();
  }
}

constexpr std::string_view kNotStored =
    "is not stored here, since only the latest responses are, until the server stops; send the whole input";

// An item's id has that of its response after its own prefix, and then its index.
void read_reference(const Field& id, ResponseStore& store, std::vector<Message>& messages) {
  constexpr size_t kIdDigits = 24;
  const std::string text = id.text();
  if (const auto stored = store.find("resp_" + text.substr(text.find('_') + 1, kIdDigits))) {
    for (const Field& item : Field(stored->body)["output"].items()) {
      if (item["id"] == text) return read_item(item, messages);
    }
  }
  id.refuse(kNotStored);
}

// All that the response answers, but for its instructions.
std::vector<Message> read_history(const Field& body, ResponseStore& store) {
  std::vector<Message> messages;
  if (const Field previous = body["previous_response_id"]) {
    const std::shared_ptr<const StoredResponse> stored = store.find(previous.text());
    if (!stored) previous.refuse(kNotStored);
    messages = stored->history;
    for (const Field& item : Field(stored->body)["output"].items()) read_item(item, messages);
  }
  const Field input = body["input"];
  if (input.is_text()) messages.push_back(read_content(Role::user, input));
  for (const Field& item : input.is_text() ? std::vector<Field>() : input.items())
    item["type"] == "item_reference" ? read_reference(item["id"], store, messages) : read_item(item, messages);
  return messages;
}

}  // namespace

Exchange read_response(const RouteCall& call) {
  const Field& body = call.body;
  for (const char* key : {"conversation", "prompt"}) {
    if (body[key]) body[key].refuse("is not supported; send the whole input, or a previous_response_id");
  }
  if (body["background"].flag() == true) body["background"].refuse("is not supported");

  Conversation conversation{.tool_choice = read_tool_choice(body)};
  if (const Field choice = body["tool_choice"]; choice.is_object()) {
    conversation.tool_choice.name = flat_name(choice["namespace"].text_or_empty(), conversation.tool_choice.name);
  }
  Declarations declarations;
  read_tools(body["tools"], "", conversation.tools, declarations);
  read_reasoning(body, body["reasoning"]["effort"], conversation);

  if (body["instructions"]) conversation.messages.push_back(read_content(Role::system, body["instructions"]));
  ResponseStore& store = call.server.responses();
  const bool stored = body["store"].flag().value_or(true);
  std::vector<Message> history = read_history(body, store);
  conversation.messages.insert(conversation.messages.end(), history.begin(), history.end());
  if (conversation.messages.empty()) body["input"].refuse("must hold at least one message");

  Exchange exchange{Request{std::move(conversation)},
                    std::make_unique<ResponseWriter>(body, std::move(declarations), stored ? &store : nullptr,
                                                     stored ? std::move(history) : std::vector<Message>()),
                    {{"messages", "input"}}};
  exchange.unless_vision = check_new_attachments(body["input"]);
  read_generation(body, exchange);
  return exchange;
}

}  // namespace hone
