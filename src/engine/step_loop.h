#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "base/hash.h"
#include "base/memory.h"
#include "engine/channel.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "hone/status.h"

namespace hone {

class Proposer;

// The engine's main loop: one thread that owns the runner, the prefix cache and the batch. It reloads the runner when a
// device is lost, or when that makes room for more KV cache. Every method is safe from any thread.
class StepLoop {
 public:
  // `options.context` must be set. The disk cache is found again only under the same `model`.
  // `proposer`, if given, drafts tokens. `system` is asked every second whether other programs need memory back.
  // `verify` follows every step. If it throws, nothing of that step is used or kept, and every job fails.
  // `set_aside` gives the part of --memory that something else has come to need.
  StepLoop(
      Runner& runner, const EngineOptions& options, Digest model, Proposer* proposer = nullptr,
      std::function<SystemMemory()> system = system_memory, std::function<void()> verify = [] {},
      std::function<size_t()> set_aside = [] { return size_t{0}; });
  // Cancels what is running, and writes the cache to disk.
  ~StepLoop();

  // The job must be valid, as JobMaker's are. Throws ContextOverflow or QueueFull. What it caches gets the tag.
  Updates submit(Job job, Digest tag = {});

  // The most tokens in one sequence: `options.context`, or fewer if the memory budget holds no more.
  [[nodiscard]] int context() const;
  [[nodiscard]] Status status() const;
  [[nodiscard]] Health health() const;
  [[nodiscard]] std::vector<Prefix> prefixes(size_t most) const;
  // Forgets all state, in memory and on disk, that no running job needs.
  void clear_cache();
  // Cancels the jobs with this tag, and forgets the state that has it.
  void forget(Digest tag);
  // Throws unless every page and snapshot has exactly one owner.
  void audit();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
