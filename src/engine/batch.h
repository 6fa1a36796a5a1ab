#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "engine/sequence.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "hone/status.h"
#include "schedule/scheduler.h"
#include "state/prefix_cache.h"

namespace hone {

// The waiting and running sequences: admission, pre-emption, and the steps that advance them. For one thread.
class Batch {
 public:
  using Sequences = std::deque<std::unique_ptr<Sequence>>;

  // `proposer` may be null. `verify` follows every step, and throws if its results must not be used.
  Batch(Runner& runner, state::PrefixCache& cache, const EngineOptions& options, Proposer* proposer,
        std::function<void()> verify);

  void add(std::unique_ptr<Sequence> sequence) { waiting_.push_back(std::move(sequence)); }
  // Each returns whether it did anything. If neither did, only a new job, a cancellation or the disk can change that.
  // Both may throw gpu::Lost, after which the batch must be suspended.
  bool prepare();  // drops what was cancelled, and admits what fits
  bool step();     // schedules, runs and records
  // The length of the sequence for which `prepare` found no room even by evicting, or 0.
  [[nodiscard]] int unplaced() const { return unplaced_; }
  // Ends the waiting sequences that are longer than this.
  void end_longer_than(int tokens);

  // Moves every sequence back to the queue and ends its lease, so that the cache can be destroyed. If `keep`, what they
  // computed is cached first.
  void suspend(bool keep);
  // With another cache, and whatever limits the runner now has.
  void resume(state::PrefixCache& cache);

  void cancel_all();
  // Cancels the sequences with this tag, and forgets the state that has it.
  void forget(const Digest& tag);
  // Ends every sequence with this error.
  void fail_all(const std::exception_ptr& error);
  // The sequences that have ended and released their leases. Their readers have yet to be told.
  Sequences take_finished() { return std::exchange(finished_, {}); }

  [[nodiscard]] bool empty() const { return waiting_.empty() && running_.empty(); }
  // Fills in the status, except for the memory budget and the weights' and scratch bytes.
  void describe(Status& status);
  std::vector<Prefix> prefixes(size_t most);
  void audit();
  void rest();

 private:
  // As the runner gives them.
  struct Output {
    std::span<float> logits;
    std::span<const float> hidden;
    std::span<float> maxima;
  };

  void admit();
  bool waits_for_prefix(Sequence& sequence, int cached);
  bool poll_loads();
  void start(Sequence& sequence);
  void note_start(const Sequence& sequence);
  void grow_leases();
  void schedule();
  void draft();
  void run();
  void record(std::span<const std::span<float>> logits);
  void verify_all();
  int verify(size_t chunk, Sampler::Scratch& scratch);
  void sample(Sequence& sequence, const Output& output, Sampler::Scratch& scratch) const;
  void count_samples(const Sequence& sequence, int before);
  void retire();
  [[nodiscard]] std::vector<const state::Lease*> leases() const;

  Runner& runner_;
  state::PrefixCache* cache_;
  std::function<void()> verify_weights_;
  ThreadTeam samplers_;
  Scheduler scheduler_;
  std::optional<Drafter> drafter_;
  size_t max_running_;
  int unplaced_ = 0;
  Sequences waiting_;  // oldest first, like the running ones
  Sequences running_;
  Sequences finished_;

  // The step at hand.
  std::vector<Demand> demands_;
  std::vector<Chunk> chunks_;
  std::vector<Sequence*> stepping_;  // one for each chunk
  std::vector<Drafter::Decoder> decoders_;
  std::vector<Output> outputs_;
  std::vector<int> first_outputs_;  // for each chunk
  std::vector<int> accepted_;       // likewise
  bool only_decoding_ = false;
  std::vector<Sampler::Scratch> scratch_;  // for each thread

  Totals totals_;
  FirstTokenTimes first_token_;
  std::vector<CacheMiss> misses_;
};

}  // namespace hone
