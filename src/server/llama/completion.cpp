// llama-server's /completion, and its /infill, which editors' plugins call.
#include <chrono>
#include <cmath>

#include "server/common_fields.h"
#include "server/plain_prompts.h"
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "server/sampling_fields.h"
#include "text/characters.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

constexpr int kMaxProbs = 100;

// A limit of 0 tokens asks only that the prompt be cached.
bool only_caches(const Field& body) { return body["n_predict"].integer(-2) == 0; }

class LlamaWriter final : public ReplyWriter {
  using Clock = std::chrono::steady_clock;

 public:
  explicit LlamaWriter(const Field& body)
      : ReplyWriter(""),
        indent_(body["n_indent"].integer(-1).value_or(0)),
        time_(body["t_max_predict_ms"].integer(-1).value_or(0)),
        cut_(only_caches(body)),
        returns_tokens_(body["return_tokens"].flag().value_or(false)),
        times_each_(body["timings_per_token"].flag().value_or(false)) {
    for (const Field& name : body["response_fields"].items()) wanted_.push_back(name.text());
  }

  [[nodiscard]] std::unique_ptr<ReplyWriter> copy() const override { return std::make_unique<LlamaWriter>(*this); }

  void prepare(const Engine& engine, const Request& request) override {
    settings_ = sampling_json(with_defaults(request.sampling, engine.text_info().sampling));
    const int limit = request.max_tokens == INT_MAX ? -1 : request.max_tokens.value_or(-1);
    settings_.update({{"stop", request.stop},
                      {"max_tokens", limit},
                      {"n_predict", limit},
                      {"ignore_eos", request.ignore_eos},
                      {"n_probs", request.logprobs.value_or(0)},
                      {"grammar", request.grammar}});
    if (wanted_.empty() || std::ranges::count(wanted_, "prompt") > 0) prompt_ = engine.render(request);
    context_ = engine.info().context;
    after_sampling_ = request.logprobs_after_sampling;
  }

  void keep_alive() override { send_piece(""); }
  void fail(const ApiError& error) override { send(error.openai_body()); }
  [[nodiscard]] bool satisfied() const override { return cut_ && first_token_; }

  [[nodiscard]] Json whole() const override {
    Json body = last(content_, returns_tokens_ ? reply->tokens() : std::span<const Token>());
    if (!logprobs_.empty()) body["completion_probabilities"] = probabilities(logprobs_);
    return chosen_fields(std::move(body));
  }

  [[nodiscard]] Json join(const Writers& all) const override {
    return all.size() == 1 ? whole() : to_array(all, [](const auto& writer) { return writer->whole(); });
  }

 private:
  // The reply ends before a line that is indented too little, or after the first line break once its time is up. So a
  // line's indentation is held back until that is known.
  void extended(const ReplyPart& /*part*/, const std::string& text) override {
    if (!first_token_) first_token_ = Clock::now();
    const size_t before = content_.size();
    for (const char c : text) {
      if (cut_) break;
      if (indenting_ && (c == ' ' || c == '\t')) {
        held_ += c;
      } else if (indenting_ && c != '\n' && c != '\r' && std::ssize(held_) < indent_) {
        cut_ = true;
      } else {
        content_ += std::exchange(held_, {}) + c;
        indenting_ = c == '\n' && indent_ > 0;
        cut_ = c == '\n' && time_.count() > 0 && Clock::now() - *first_token_ > time_;
      }
    }
    if (content_.size() > before) send_piece(content_.substr(before));
  }

  void finished() override {
    if (!cut_) content_ += held_;
    send(to_text(chosen_fields(last(cut_ ? "" : held_, {}))));
  }

  void send_piece(const std::string& content) {
    const std::span<const Token> tokens = reply->tokens();
    Json piece = head(content, tokens.subspan(std::exchange(tokens_sent_, tokens.size())), false);
    const auto fresh = std::span(logprobs_).subspan(std::exchange(scores_sent_, logprobs_.size()));
    if (!fresh.empty()) piece["completion_probabilities"] = probabilities(fresh);
    if (times_each_) piece["timings"] = timings();
    send(to_text(piece));
  }

  [[nodiscard]] Json head(const std::string& content, std::span<const Token> tokens, bool stop) const {
    const Usage& usage = reply->stats().usage;
    return {{"index", index},
            {"content", content},
            {"tokens", std::vector(tokens.begin(), tokens.end())},
            {"id_slot", 0},
            {"stop", stop},
            {"tokens_predicted", usage.completion_tokens},
            {"tokens_evaluated", usage.prompt_tokens}};
  }

  [[nodiscard]] Json last(const std::string& content, std::span<const Token> tokens) const {
    const int length = end_.usage.prompt_tokens + end_.usage.completion_tokens;
    const bool limited = cut_ || end_.reason == FinishReason::length;
    const char* ending = end_.reason == FinishReason::stop_string ? "word" : "eos";
    Json body = head(content, tokens, true);
    body.update({{"model", model},
                 {"generation_settings", settings_},
                 {"prompt", prompt_},
                 {"has_new_line", contains(content_, "\n")},
                 {"truncated", limited && length >= context_},
                 {"stop_type", limited ? "limit" : ending},
                 {"stopping_word", end_.stop_string},
                 {"tokens_cached", length},
                 {"timings", timings()}});
    return body;
  }

  [[nodiscard]] Json probabilities(std::span<const event::Logprobs> tokens) const {
    const auto describe = [&](const ScoredToken& token) {
      return Json{{"id", token.token},
                  {"token", Utf8Decoder().decode(token.bytes)},
                  {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())},
                  {after_sampling_ ? "prob" : "logprob", after_sampling_ ? std::exp(token.logprob) : token.logprob}};
    };
    return to_array(tokens, [&](const event::Logprobs& scores) {
      Json chosen = describe(scores.chosen);
      chosen[after_sampling_ ? "top_probs" : "top_logprobs"] = to_array(scores.top, describe);
      return chosen;
    });
  }

  // A name such as "timings/prompt_n" leads into an object.
  [[nodiscard]] Json chosen_fields(Json body) const {
    if (wanted_.empty()) return body;
    Json chosen = Json::object();
    for (const std::string& name : wanted_) {
      const Json* value = &body;
      for (const std::string& key : split(name, '/'))
        value = value != nullptr && value->contains(key) ? &value->at(key) : nullptr;
      if (value != nullptr && value != &body) chosen[name] = *value;
    }
    return chosen;
  }

  int indent_;
  std::chrono::milliseconds time_;
  bool cut_;
  bool returns_tokens_;
  bool times_each_;
  std::vector<std::string> wanted_;  // of the last object's fields. Empty: all
  Json settings_;
  std::string prompt_;
  int context_ = 0;
  bool after_sampling_ = false;

  bool indenting_ = false;
  std::string held_;
  std::string content_;
  size_t tokens_sent_ = 0;
  size_t scores_sent_ = 0;
  std::optional<Clock::time_point> first_token_;
};

// Call once the prompt is set.
void read_llama_options(const Field& body, Exchange& exchange) {
  Json others = body.object();
  for (const char* own : {"n_indent", "t_max_predict_ms"}) others.erase(own);
  if (only_caches(body)) others["n_predict"] = 1;
  read_generation(Field(others), exchange);
  if (const std::optional<int> count = (body["n_probs"] | body["logprobs"]).integer(0, kMaxProbs); count > 0)
    exchange.request.logprobs = count;
  exchange.request.logprobs_after_sampling = body["post_sampling_probs"].flag().value_or(false);
}

}  // namespace

Exchange read_llama_completion(const RouteCall& call) {
  Exchange exchange{Request{}, std::make_unique<LlamaWriter>(call.body)};
  read_prompts(call, exchange);
  read_llama_options(call.body, exchange);
  return exchange;
}

Exchange read_infill(const Field& body) {
  Infill infill{body["input_prefix"].text() + body["prompt"].text_or_empty(), body["input_suffix"].text(), {}, true};
  infill.files.emplace();
  for (const Field& file : body["input_extra"].items())
    infill.files->push_back({file["filename"] ? file["filename"].text() : "tmp", file["text"].text()});
  Exchange exchange{Request{std::move(infill)}, std::make_unique<LlamaWriter>(body), {{"suffix", "input_suffix"}}};
  read_llama_options(body, exchange);
  return exchange;
}

}  // namespace hone
