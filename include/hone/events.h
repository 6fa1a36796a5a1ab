#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "hone/request.h"

namespace hone {

struct Usage {
  int prompt_tokens = 0;  // cached ones included
  int cached_tokens = 0;
  int completion_tokens = 0;  // reasoning included
  int reasoning_tokens = 0;
};

// Why the cache did not hold all that a prompt may have shared with earlier ones.
struct MissCause {
  enum class Kind {
    new_prompt,      // or what was cached has been evicted
    prompt_differs,  // from a cached prompt
    reply_differs,   // an earlier reply has come back otherwise than the model wrote it
    no_snapshot,     // the tokens are cached up to `position`, but not the recurrent state or the sliding window
  };

  Kind kind = Kind::new_prompt;
  int position = 0;
  std::optional<int> message;  // the rendered message that holds that position, from 0
};

// How a reply has gone so far.
struct ReplyStats {
  Usage usage;
  double queue_seconds = 0;
  double prefill_seconds = 0;  // from leaving the queue to the first token
  double decode_seconds = 0;   // from the first token to the latest
  int drafted_tokens = 0;      // by speculative decoding
  int accepted_tokens = 0;
  std::optional<MissCause> miss;

  // Tokens a second, or 0.
  [[nodiscard]] double prefill_rate() const {
    return prefill_seconds > 0 ? (usage.prompt_tokens - usage.cached_tokens) / prefill_seconds : 0;
  }
  [[nodiscard]] double decode_rate() const {
    return decode_seconds > 0 ? (usage.completion_tokens - 1) / decode_seconds : 0;
  }
};

struct ScoredToken {
  Token token = 0;
  std::string bytes;
  float logprob = 0;  // of the model's own distribution, before any sampling option
};

enum class FinishReason { end_of_turn, stop_string, length, tool_calls, cancelled };

// A reply is Started, any of the others, then Finished. Text is always whole UTF-8 characters.
namespace event {

// The request has left the queue, and its cached prefix is known.
struct Started {
  Usage usage;
};
struct Reasoning {
  std::string text;
};
struct Text {
  std::string text;
};
struct ToolCallBegun {
  int index = 0;
  std::string id;
  std::string name;
};
// The next piece of the latest call's JSON arguments.
struct ToolCallArguments {
  int index = 0;
  std::string text;
};
// Comes before the text that the token completes.
struct Logprobs {
  ScoredToken chosen;
  std::vector<ScoredToken> top;
};
struct Finished {
  FinishReason reason = FinishReason::end_of_turn;
  std::string stop_string;
  Usage usage;
};

}  // namespace event

using Event = std::variant<event::Started, event::Reasoning, event::Text, event::ToolCallBegun,
                           event::ToolCallArguments, event::Logprobs, event::Finished>;

}  // namespace hone
