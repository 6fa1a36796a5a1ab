#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/sequence.h"
#include "graph/runner.h"
#include "hone/status.h"
#include "schedule/scheduler.h"
#include "state/cache.h"

namespace hone {

// All sequences that wait or run, and the steps that move them on. For one thread.
class Batch {
 public:
  using Sequences = std::deque<std::unique_ptr<Sequence>>;

  // `layer` may be null. `verify` follows every step, and throws if its results must not be used.
  Batch(Runner& runner, state::Cache& cache, bool speculate, PredictionLayer* layer, std::function<void()> verify);

  void add(std::unique_ptr<Sequence> sequence) { waiting_.push_back(std::move(sequence)); }
  // If neither of these two has anything to do, that changes only with a job, a cancellation or news from the disk.
  // They throw gpu::Lost, after which the batch must be suspended.
  bool prepare();  // drops what was cancelled, and admits what fits
  bool step();     // schedules, runs and records
  // The length of the sequence for which `prepare` found no room even by evicting, or 0.
  [[nodiscard]] int unplaced() const { return unplaced_; }
  // Ends the waiting sequences that are longer than this.
  void end_longer_than(int tokens);

  // Makes every sequence wait, and hold nothing of the cache, which may then go. If `keep`, the cache gets their state.
  void suspend(bool keep);
  // With another cache, and whatever limits the runner now has.
  void resume(state::Cache& cache);

  void cancel_all();
  // Cancels the sequences with this tag, and forgets the state that has it.
  void forget(const Digest& tag);
  // Ends every sequence with this error.
  void fail_all(const std::exception_ptr& error);
  // Those that are over and hold no state. Their readers have yet to be told.
  Sequences take_finished() { return std::exchange(finished_, {}); }

  [[nodiscard]] bool empty() const { return waiting_.empty() && running_.empty(); }
  // Fills in all but the figures of memory that the cache does not know.
  void describe(Status& status);
  std::vector<Prefix> prefixes(size_t most);
  void audit();
  void rest();

 private:
  void admit();
  bool follows_another(Sequence& sequence, int cached);
  bool poll_loads();
  void start(Sequence& sequence);
  void note_start(const Sequence& sequence);
  void make_pages();
  void schedule();
  void draft();
  void run();
  void record(std::span<const std::span<float>> logits);
  int verify(size_t chunk, std::span<const std::span<float>> logits, int output);
  void sample(Sequence& sequence, std::span<float> logits, std::span<const float> hidden, std::span<float> maxima = {});
  void retire();
  [[nodiscard]] std::vector<const state::Lease*> leases() const;

  Runner& runner_;
  state::Cache* cache_;
  std::function<void()> verify_weights_;
  Scheduler scheduler_;
  std::optional<Drafter> drafter_;
  size_t most_running_;
  int unplaced_ = 0;
  Sequences waiting_;  // oldest first, like the running ones
  Sequences running_;
  Sequences finished_;

  // The step at hand.
  std::vector<Demand> demands_;
  std::vector<Chunk> chunks_;
  std::vector<Sequence*> stepping_;  // one for each chunk
  std::vector<Drafter::Decoder> decoders_;
  std::vector<int> accepted_;  // for each chunk
  bool only_decoding_ = false;
  Sampler::Scratch scratch_;

  Totals totals_;
  FirstTokenTimes first_token_;
  std::vector<CacheMiss> misses_;
};

}  // namespace hone
