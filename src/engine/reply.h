#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "engine/channel.h"
#include "hone/engine.h"
#include "text/reply_parser.h"
#include "text/tokenizer.h"
#include "text/written_calls.h"

namespace hone {

// Turns a job's updates into events, on the thread that asks for them.
struct Reply::Impl {
 public:
  struct Options {
    int prompt_tokens = 0;
    std::vector<Token> stop_tokens;
    bool logprobs = false;
    bool show_control_tokens = false;
    WrittenCalls* written = nullptr;
  };

  Impl(Updates updates, ReplyParser parser, const Tokenizer& tokenizer, Options options);

  std::optional<Event> next(std::optional<std::chrono::milliseconds> timeout);
  void cancel() { updates_.cancel(); }
  [[nodiscard]] const ReplyStats& stats() const { return stats_; }
  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }

 private:
  void record(const update::Admitted& admitted);
  void record(const update::Sampled& sampled);
  void record(update::Ended ended);
  void add(std::vector<Event> events);
  void count(const update::Sampled& sampled);
  void gather(const Event& event);
  void finish(FinishReason reason);

  Updates updates_;
  ReplyParser parser_;
  const Tokenizer& tokenizer_;
  Options options_;
  ReplyStats stats_;
  std::vector<Token> tokens_;
  size_t answer_start_ = 0;                // in them
  Message said_{.role = Role::assistant};  // gathered only for `written`
  std::deque<Event> ready_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace hone
