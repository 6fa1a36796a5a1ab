#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace hone {

// What a sequence could compute in the next step.
struct Demand {
  int position = 0;
  int available = 0;  // tokens up to where its chunk must end; 0 if it must sit this step out
  int remaining = 0;  // tokens up to its next output
  bool decoding = false;
  bool whole = false;  // all that is available, or nothing
};

// Continuous batching with chunked prefill: decides how many tokens of each sequence go into the next step.
//
// A step reads every weight whatever its size, so prompts are packed into as few steps as possible. Every decoding
// sequence gets a token in every step. While any decodes, prefill steps are limited in time, and some of the time goes
// to decode-only steps, except during a short burst of prompts.
class Scheduler {
 public:
  // No step is cut below `fewest_tokens` of prompts, however long it takes.
  explicit Scheduler(int step_tokens, int fewest_tokens = 0)
      : step_tokens_(step_tokens), fewest_tokens_(fewest_tokens) {}

  // The tokens to run for each demand. Demands come oldest first, and there are at most `step_tokens` of them.
  std::span<const int> plan(std::span<const Demand> demands);
  // How long the step last planned took.
  void record(std::chrono::microseconds time);

 private:
  void plan_prompts(std::span<const Demand> demands, int tokens, bool decoders);
  [[nodiscard]] int64_t pace(int position) const;

  int step_tokens_;
  int fewest_tokens_;
  std::vector<int> plan_;
  bool contended_ = false;       // the step had both decoders and prompts to serve
  int prompt_tokens_ = 0;        // in the step
  int64_t prompt_depths_ = 0;    // the sum of their positions
  int64_t owed_ = 0;             // microseconds of decode-only steps that are due
  int64_t grace_ = 0;            // microseconds of prefill left before any are owed
  std::map<int, int64_t> pace_;  // nanoseconds a prompt token, by band of depth
};

}  // namespace hone
