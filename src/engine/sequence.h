#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "engine/channel.h"
#include "engine/job.h"
#include "engine/sampling/sampler.h"
#include "engine/speculative/drafter.h"
#include "state/prefix_cache.h"

namespace hone {

// A job on its way through the step loop.
struct Sequence {
  Sequence(Job request, std::shared_ptr<Channel> channel)
      : job(std::move(request)), channel(std::move(channel)), sampler(job), tokens(job.prompt) {
    if (job.images.empty()) return;
    image_keys = tokens;
    job.images.write_keys(image_keys);
  }

  // What the prefix cache knows its tokens by.
  std::span<const Token> keys() {
    if (image_keys.empty()) return tokens;
    image_keys.insert(image_keys.end(), tokens.begin() + std::ssize(image_keys), tokens.end());
    return image_keys;
  }

  [[nodiscard]] int length() const { return static_cast<int>(tokens.size()); }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(job.prompt.size()); }
  [[nodiscard]] int sampled() const { return length() - prompt_length(); }
  // Where the part of the prompt that the next turn will repeat ends.
  [[nodiscard]] int prompt_end() const {
    return job.message_starts.empty() ? prompt_length() : job.message_starts.back();
  }
  [[nodiscard]] std::optional<int> message_at(int position) const {
    const auto after = std::ranges::upper_bound(job.message_starts, position) - job.message_starts.begin();
    return job.message_starts.empty() ? std::nullopt : std::optional(std::max(static_cast<int>(after) - 1, 0));
  }
  [[nodiscard]] bool decoding() const { return sampled() > 0 && lease.position == length() - 1; }
  [[nodiscard]] bool over() const { return ended || error; }

  uint64_t id = 0;
  Digest tag;  // for what it adds to the cache
  state::Clock::time_point submitted = state::Clock::now();
  Job job;
  std::shared_ptr<Channel> channel;
  Sampler sampler;
  std::vector<Token> tokens;  // the prompt, then the reply so far

  std::vector<Token> image_keys;  // the same, with hashes for images; empty if it has none
  Drafter::History history;
  int drafted = 0;
  int accepted = 0;

  // While it waits: the running sequence that is computing its prefix, and how far that has to get.
  uint64_t leader = 0;
  int leader_goal = 0;

  // While it runs.
  state::Lease lease;
  state::Checkpoints checkpoints;
  state::PrefixCache::Hit hit;
  std::optional<int> cached_tokens;  // set when it first starts
  bool stalled = false;              // until the disk frees a page for it

  std::optional<update::Ended> ended;
  std::exception_ptr error;
};

}  // namespace hone
