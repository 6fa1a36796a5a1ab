#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hone/request.h"

namespace hone {

// A request that the engine is working on.
struct Session {
  uint64_t id = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int read_tokens = 0;  // of the prompt so far, cached ones included
  int completion_tokens = 0;
  double seconds = 0;  // since it was submitted
};

// A prompt that left a cached one before the end of that one's prompt.
struct CacheMiss {
  uint64_t id = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int diverged_at = 0;         // the position of the first token that differs
  std::optional<int> message;  // the rendered message that holds it, from 0; unset if the prompt is not a conversation
};

// A stretch of cached tokens, which all that go on from it share.
struct Prefix {
  std::optional<int> parent;  // the index, always a lower one, of the stretch that it follows
  int start = 0;              // positions
  int end = 0;
  size_t memory_bytes = 0;
  size_t disk_bytes = 0;
  std::vector<Token> opening;      // a few tokens, from the first that sets it apart; negative in an image
  std::vector<uint64_t> sessions;  // those that have got this far and no further
};

// Bytes.
struct MemoryUse {
  size_t budget = 0;
  size_t weights = 0;
  size_t scratch = 0;    // the most that a step takes
  size_t pages = 0;      // attention's keys and values
  size_t recurrent = 0;  // of running requests
  size_t snapshots = 0;  // recurrent state kept for later ones
};

// Bytes.
struct DiskUse {
  size_t limit = 0;  // 0: the disk tier is off
  size_t stored = 0;
  uint64_t written = 0;
  uint64_t read = 0;
};

// Counts since the engine started.
struct Totals {
  uint64_t requests = 0;
  uint64_t refused = 0;  // by a full queue
  uint64_t failed = 0;
  uint64_t preemptions = 0;
  uint64_t cache_hits = 0;  // requests with any cached token
  uint64_t cache_misses = 0;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t completion_tokens = 0;
  uint64_t steps = 0;
  uint64_t drafted_tokens = 0;   // by speculative decoding, and verified in a step
  uint64_t accepted_tokens = 0;  // of those, right
  // Bytes of routed experts, where they are streamed: used by steps, not in memory by then, and read from the disk.
  uint64_t expert_used_bytes = 0;
  uint64_t expert_missed_bytes = 0;
  uint64_t expert_read_bytes = 0;
  // Where a GPU caches experts: tokens' choices of them, those that it held, and the bytes uploaded.
  uint64_t expert_choices = 0;
  uint64_t expert_gpu_hits = 0;
  uint64_t expert_uploaded_bytes = 0;
  uint64_t encoded_images = 0;        // by the vision tower
  uint64_t prefill_tokens = 0;        // of prompts, that steps have computed
  uint64_t prefill_microseconds = 0;  // of those steps
};

// Seconds from a request's submission to its first token.
struct FirstTokenTimes {
  static constexpr std::array kBounds{0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0};
  std::array<uint64_t, kBounds.size() + 1> counts{};  // up to each bound from the one before; the last has no bound
  double sum = 0;
};

// Whether an engine can answer.
struct Health {
  enum class State {
    ok,
    failing,  // it cannot run a step, but tries again every second
    stale,    // see ModelChanged
  };
  State state = State::ok;
  std::string cause;
};

struct Status {
  std::vector<Session> sessions;
  int queued = 0;
  MemoryUse memory;
  DiskUse disk;
  Totals totals;
  FirstTokenTimes first_token;
  std::vector<CacheMiss> misses;  // the latest few, oldest first
};

}  // namespace hone
