// OpenAI's Chat Completions, and the plain Completions that came before and shares its envelope.
#include <fmt/core.h>

#include <cmath>
#include <span>

#include "base/log.h"
#include "server/attachments.h"
#include "server/common_fields.h"
#include "server/plain_prompts.h"
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "text/characters.h"

namespace hone {
namespace {

using Scores = std::span<const event::Logprobs>;

// JSON has no infinity.
float finite(float logprob) { return std::isfinite(logprob) ? logprob : -9999; }

// A token that is not whole characters is spelled as OpenAI does, or two such would read alike.
std::string spelling(const ScoredToken& token) {
  if (is_utf8(token.bytes)) return token.bytes;
  std::string escaped = "bytes:";
  for (const unsigned char byte : token.bytes) escaped += fmt::format("\\x{:02x}", byte);
  return escaped;
}

class ChoiceWriter : public ReplyWriter {
 public:
  ChoiceWriter(std::string_view id_prefix, const char* chunk_type, const Field& body)
      : ReplyWriter(id_prefix),
        chunk_type_(chunk_type),
        streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)),
        times_each_(body["timings_per_token"].flag().value_or(false)),
        verbose_(body["verbose"].flag().value_or(logger().should_log(spdlog::level::debug))) {}

  void prepare(const Engine& engine, const Request& request) override {
    if (verbose_) prompt_ = engine.render(request);
  }

  void keep_alive() override { send_choice(empty_choice()); }
  void fail(const ApiError& error) override { send(error.openai_body()); }

  void conclude(const Writers& all) override {
    if (streams_usage_) {
      Json chunk = envelope(chunk_type_, Json::array());
      chunk.update({{"usage", usage(all)}, {"timings", timings()}});
      send(to_text(chunk));
    }
    send("[DONE]");
  }

  [[nodiscard]] Json join(const Writers& all) const override {
    Json body = whole();
    for (const auto& other : std::span(all).subspan(1)) body["choices"].push_back(other->whole()["choices"][0]);
    body.update({{"usage", usage(all)}, {"timings", timings()}});
    if (verbose_) body["__verbose"] = {{"prompt", prompt_}};
    return body;
  }

 protected:
  [[nodiscard]] virtual Json empty_choice() const = 0;
  [[nodiscard]] virtual Json scores(Scores tokens) const = 0;

  void send_choice(Json choice) {
    const Scores fresh = Scores(logprobs_).subspan(std::exchange(scores_sent_, logprobs_.size()));
    Json chunk = envelope(chunk_type_, choices(std::move(choice), fresh, finished_));
    if ((finished_ && !streams_usage_) || (times_each_ && started_)) chunk["timings"] = timings();
    send(to_text(chunk));
  }

  [[nodiscard]] Json whole_with(const char* type, Json choice) const {
    return envelope(type, choices(std::move(choice), logprobs_, true));
  }

 private:
  void finished() override { send_choice(empty_choice()); }

  [[nodiscard]] Json envelope(const char* type, Json choices) const {
    return {{"id", id_},
            {"object", type},
            {"created", created_},
            {"model", model},
            {"system_fingerprint", "hone-" HONE_VERSION},
            {"choices", std::move(choices)}};
  }

  [[nodiscard]] Json choices(Json choice, Scores tokens, bool last) const {
    choice["index"] = index;
    choice["logprobs"] = tokens.empty() ? Json() : scores(tokens);
    choice["finish_reason"] = last ? Json(finish_reason()) : Json();
    return Json::array({std::move(choice)});
  }

  [[nodiscard]] const char* finish_reason() const {
    if (end_.reason == FinishReason::length) return "length";
    return end_.reason == FinishReason::tool_calls ? "tool_calls" : "stop";
  }

  // A prompt counts once, however many choices it has.
  static Json usage(const Writers& all) {
    Usage usage;
    for (const auto& writer : all) {
      const Usage& own = writer->reply->stats().usage;
      usage.completion_tokens += own.completion_tokens;
      usage.reasoning_tokens += own.reasoning_tokens;
      if (writer->repeats_prompt) continue;
      usage.prompt_tokens += own.prompt_tokens;
      usage.cached_tokens += own.cached_tokens;
    }
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.completion_tokens},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
            {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
  }

  const char* chunk_type_;
  bool streams_usage_;
  bool times_each_;
  bool verbose_;
  std::string prompt_;  // if so
  size_t scores_sent_ = 0;
};

class CompletionWriter final : public ChoiceWriter {
 public:
  explicit CompletionWriter(const Field& body) : ChoiceWriter("cmpl-", "text_completion", body) {}

  [[nodiscard]] std::unique_ptr<ReplyWriter> copy() const override { return std::make_unique<CompletionWriter>(*this); }

  [[nodiscard]] Json whole() const override {
    return whole_with("text_completion", {{"text", parts_.empty() ? "" : parts_.front().text}});
  }

 private:
  void extended(const ReplyPart& /*part*/, const std::string& piece) override { send_choice({{"text", piece}}); }
  [[nodiscard]] Json empty_choice() const override { return {{"text", ""}}; }

  [[nodiscard]] Json scores(Scores tokens) const override {
    Json lists = Json::object();
    for (const auto& [chosen, top] : tokens) {
      Json alternatives = Json::object();
      for (const ScoredToken& token : top) alternatives.emplace(spelling(token), finite(token.logprob));
      lists["tokens"].push_back(spelling(chosen));
      lists["token_ids"].push_back(chosen.token);
      lists["token_logprobs"].push_back(finite(chosen.logprob));
      lists["top_logprobs"].push_back(std::move(alternatives));
    }
    return lists;
  }
};

class ChatWriter final : public ChoiceWriter {
 public:
  explicit ChatWriter(const Field& body) : ChoiceWriter("chatcmpl-", "chat.completion.chunk", body) {}

  [[nodiscard]] std::unique_ptr<ReplyWriter> copy() const override { return std::make_unique<ChatWriter>(*this); }

  void begin() override { send_delta({{"role", "assistant"}, {"content", ""}}); }

  [[nodiscard]] Json whole() const override {
    std::string content;
    std::string reasoning;
    Json calls = Json::array();
    for (const ReplyPart& part : parts_) {
      if (part.kind == ReplyPart::Kind::text) content += part.text;
      if (part.kind == ReplyPart::Kind::reasoning) reasoning += part.text;
      if (part.kind == ReplyPart::Kind::call) calls.push_back(call(part));
    }
    Json message = {{"role", "assistant"}, {"content", content.empty() && !calls.empty() ? Json() : Json(content)}};
    if (!reasoning.empty()) message["reasoning_content"] = reasoning;
    if (!calls.empty()) message["tool_calls"] = std::move(calls);
    return whole_with("chat.completion", {{"message", std::move(message)}});
  }

 private:
  void opened(const ReplyPart& part) override {
    if (part.kind == ReplyPart::Kind::call) send_call(part, call(part));
  }

  void extended(const ReplyPart& part, const std::string& piece) override {
    if (part.kind == ReplyPart::Kind::call) {
      send_call(part, {{"function", {{"arguments", piece}}}});
    } else {
      send_delta({{part.kind == ReplyPart::Kind::text ? "content" : "reasoning_content", piece}});
    }
  }

  void send_delta(Json delta) { send_choice({{"delta", std::move(delta)}}); }

  void send_call(const ReplyPart& part, Json call) {
    call["index"] = part.call_index;
    send_delta({{"tool_calls", Json::array({std::move(call)})}});
  }

  static Json call(const ReplyPart& part) {
    return {{"id", part.call_id}, {"type", "function"}, {"function", {{"name", part.name}, {"arguments", part.text}}}};
  }

  [[nodiscard]] Json empty_choice() const override { return {{"delta", Json::object()}}; }

  [[nodiscard]] Json scores(Scores tokens) const override {
    const auto describe = [](const ScoredToken& token) {
      const std::vector<uint8_t> bytes(token.bytes.begin(), token.bytes.end());
      return Json{{"token", spelling(token)}, {"logprob", finite(token.logprob)}, {"bytes", bytes}};
    };
    Json content = Json::array();
    for (const auto& [chosen, top] : tokens) {
      Json& alternatives = content.emplace_back(describe(chosen))["top_logprobs"] = Json::array();
      for (const ScoredToken& token : top) alternatives.push_back(describe(token));
    }
    return {{"content", std::move(content)}};
  }
};

// How the prompt ends, in the words of Transformers.
void read_ending(const Field& body, Conversation& conversation) {
  const Field continues = body["continue_final_message"];
  const std::optional<bool> opens = body["add_generation_prompt"].flag();
  conversation.continues = continues.is_text() ? true : continues.flag();  // llama-server's may name a part
  conversation.opens_reply = opens.value_or(true);
  if (conversation.continues == true && opens == true) continues.refuse("cannot go with add_generation_prompt");
}

}  // namespace

Exchange read_completion(const RouteCall& call) {
  const Field& body = call.body;
  if (body["echo"].flag() == true) body["echo"].refuse("is not supported");
  Exchange exchange{Request{}, std::make_unique<CompletionWriter>(body)};
  if (std::string suffix = body["suffix"].text_or_empty(); !suffix.empty()) {
    const Field prompt = body["prompt"];
    const bool listed = prompt.is_list() && prompt.json().size() == 1;
    exchange.request.prompt = Infill{(listed ? prompt.items()[0] : prompt).text(), std::move(suffix)};
  } else {
    read_prompts(call, exchange);
  }
  read_generation(body, exchange);
  exchange.request.logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  return exchange;
}

Exchange read_chat_completion(const Field& body) {
  if (body["functions"]) body["functions"].refuse("is not supported; use tools");
  Conversation conversation{.tool_choice = read_tool_choice(body)};
  for (const Field& message : body["messages"].items()) conversation.messages.push_back(read_chat_message(message));
  if (conversation.messages.empty()) body["messages"].refuse("must hold at least one message");
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"] && tool["type"] != "function") tool["type"].refuse("must be function");
    conversation.tools.push_back(read_tool(tool["function"], tool["function"]["parameters"]));
  }
  read_reasoning(body, body["reasoning_effort"], conversation);
  read_ending(body, conversation);

  Exchange exchange{Request{std::move(conversation)}, std::make_unique<ChatWriter>(body)};
  exchange.unless_vision = check_new_attachments(body["messages"]);
  read_generation(body, exchange);
  if (body["logprobs"].flag() == true) {
    exchange.request.logprobs = body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0);
  }
  return exchange;
}

}  // namespace hone
