#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "engine/channel.h"
#include "hone/engine.h"
#include "text/reply_parser.h"
#include "text/tokenizer.h"

namespace hone {

// Turns a job's updates into events, on the thread that asks for them.
struct Reply::Impl {
 public:
  Impl(Updates updates, ReplyParser parser, const Tokenizer& tokenizer, int prompt_tokens,
       std::vector<Token> stop_tokens, bool logprobs);

  std::optional<Event> next(std::optional<std::chrono::milliseconds> timeout);
  void cancel() { updates_.cancel(); }
  [[nodiscard]] int prompt_tokens() const { return usage_.prompt_tokens; }

 private:
  void record(const update::Admitted& admitted);
  void record(const update::Sampled& sampled);
  void record(update::Ended ended);
  void add(std::vector<Event> events);
  void finish(FinishReason reason);

  Updates updates_;
  ReplyParser parser_;
  const Tokenizer& tokenizer_;
  std::vector<Token> stop_tokens_;
  bool logprobs_;
  Usage usage_;
  std::deque<Event> ready_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace hone
