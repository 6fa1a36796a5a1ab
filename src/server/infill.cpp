// llama-server's /infill, which editors' plugins call.
#include "server/api_error.h"
#include "server/common_fields.h"
#include "server/reply_writer.h"

namespace hone {
namespace {

class InfillWriter final : public ReplyWriter {
  using Clock = std::chrono::steady_clock;

 public:
  // A limit of 0 tokens asks only that the prompt be cached.
  InfillWriter(const Field& body, bool silent)
      : ReplyWriter(""),
        indent_(body["n_indent"].integer(-1).value_or(0)),
        time_(body["t_max_predict_ms"].integer(-1).value_or(0)),
        cut_(silent) {}

  void keep_alive() override { send(to_text(piece(""))); }
  void fail(const ApiError& error) override { send(error.openai_body()); }
  [[nodiscard]] bool satisfied() const override { return cut_ && first_token_; }
  [[nodiscard]] Json whole() const override { return last(content_); }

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
    if (content_.size() > before) send(to_text(piece(content_.substr(before))));
  }

  void finished() override {
    if (!cut_) content_ += held_;
    send(to_text(last(cut_ ? "" : held_)));
  }

  static Json piece(const std::string& content) { return {{"index", 0}, {"content", content}, {"stop", false}}; }

  [[nodiscard]] Json last(const std::string& content) const {
    const Usage& usage = end_.usage;
    const Clock::time_point now = Clock::now();
    Json timings{{"cache_n", usage.cached_tokens}};
    const auto add = [&](const std::string& name, int tokens, std::chrono::duration<double> time) {
      timings[name + "_n"] = tokens;
      timings[name + "_ms"] = 1000 * time.count();
      timings[name + "_per_second"] = time.count() > 0 ? tokens / time.count() : 0;
    };
    add("prompt", usage.prompt_tokens - usage.cached_tokens, first_token_.value_or(now) - arrived_);
    add("predicted", usage.completion_tokens, now - first_token_.value_or(now));
    const bool limited = cut_ || end_.reason == FinishReason::length;
    return {{"index", 0},
            {"content", content},
            {"stop", true},
            {"model", model},
            {"stop_type", limited                                    ? "limit"
                          : end_.reason == FinishReason::stop_string ? "word"
                                                                     : "eos"},
            {"stopping_word", end_.stop_string},
            {"tokens_evaluated", usage.prompt_tokens},
            {"tokens_predicted", usage.completion_tokens},
            {"tokens_cached", usage.prompt_tokens + usage.completion_tokens},
            {"timings", std::move(timings)}};
  }

  int indent_;
  std::chrono::milliseconds time_;
  bool cut_;
  bool indenting_ = false;
  std::string held_;
  std::string content_;
  Clock::time_point arrived_ = Clock::now();
  std::optional<Clock::time_point> first_token_;
};

}  // namespace

Exchange read_infill(const Field& body) {
  Infill infill{body["input_prefix"].text() + body["prompt"].text_or_empty(), body["input_suffix"].text(), {}, true};
  infill.files.emplace();
  for (const Field& file : body["input_extra"].items())
    infill.files->push_back({file["filename"] ? file["filename"].text() : "tmp", file["text"].text()});

  Json others = body.object();
  for (const char* own : {"n_indent", "t_max_predict_ms"}) others.erase(own);
  const bool silent = body["n_predict"].integer(-2) == 0;
  if (silent) others["n_predict"] = 1;
  Exchange exchange{
      Request{std::move(infill)}, std::make_unique<InfillWriter>(body, silent), {{"suffix", "input_suffix"}}};
  read_generation(Field(others), exchange);
  return exchange;
}

}  // namespace hone
