#include "engine/batch.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "device/errors.h"
#include "state/outline.h"

namespace hone {
namespace {

using state::Clock;
using state::Kind;
using state::PrefixCache;
using state::Room;

constexpr size_t kMissesKept = 16;

double seconds_since(Clock::time_point time) { return std::chrono::duration<double>(Clock::now() - time).count(); }

size_t max_running(const RunnerLimits& limits) { return std::min(limits.step_outputs, limits.step_tokens); }

bool at_checkpoint(const Sequence& sequence) {
  const auto checkpoint = sequence.checkpoints.next();
  return checkpoint && checkpoint->position == sequence.lease.position;
}

// Nothing if the prompt only goes on from all that is cached of it.
std::optional<MissCause> cause_of_miss(const Sequence& sequence) {
  using enum MissCause::Kind;
  const PrefixCache::Hit& hit = sequence.hit;
  const auto at_match = [&](MissCause::Kind kind) {
    return MissCause{kind, hit.matched, sequence.message_at(hit.matched)};
  };
  if (hit.matched == 0) return MissCause{new_prompt};
  if (hit.fork) return at_match(prompt_differs);
  if (hit.rewritten) return at_match(reply_differs);
  return sequence.lease.position + 1 < hit.matched ? std::optional(at_match(no_snapshot)) : std::nullopt;
}

Chunk chunk_of(Sequence& sequence, std::span<const Token> tokens, int outputs) {
  const state::Lease& lease = sequence.lease;
  const auto pages = ceil_div<size_t>(lease.position + tokens.size(), kPageTokens);
  Chunk chunk{.tokens = tokens,
              .position = lease.position,
              .pages = std::span(lease.kv_pages).first(pages),
              .recurrent = lease.recurrent,
              .outputs = outputs,
              .windows = std::span(lease.window_pages).first(std::min(pages, lease.window_pages.size()))};
  sequence.job.images.complete(chunk);
  return chunk;
}

// How far its images let it go. A chunk that must be whole passes over any checkpoint within it.
SequenceImages::Stretch reach_of(Sequence& sequence, int step_tokens) try {
  const int position = sequence.lease.position;
  if (sequence.lease.loading() || sequence.over() || sequence.stalled) return {position};
  const auto stretch = sequence.job.images.reach(position, [channel = std::weak_ptr(sequence.channel)] {
    if (const auto held = channel.lock()) held->wake();
  });
  if (stretch.whole && stretch.end - position > step_tokens)
    fail("an image of {} tokens does not fit a step of {}; give --image-max-tokens {}", stretch.end - position,
         step_tokens, step_tokens);
  while (stretch.whole && sequence.checkpoints.next() && sequence.checkpoints.next()->position < stretch.end)
    sequence.checkpoints.pass();
  return stretch;
} catch (const std::exception&) {
  sequence.error = std::current_exception();
  return {sequence.lease.position};
}

// A sequence for which a device has no memory fails alone.
template <class Attempt>
Room room_for(Sequence& sequence, const Attempt& attempt) {
  try {
    return attempt();
  } catch (const gpu::Lost&) {
    throw;
  } catch (const std::exception&) {
    sequence.error = std::current_exception();
    return Room::soon;
  }
}

// Moves the sequences for which `leaves` is true to the end of `to`.
template <class Predicate>
void move_if(Batch::Sequences& from, Batch::Sequences& to, Predicate leaves) {
  for (auto& sequence : from) {
    if (leaves(*sequence)) to.push_back(std::move(sequence));
  }
  std::erase(from, nullptr);
}

}  // namespace

Batch::Batch(Runner& runner, PrefixCache& cache, const EngineOptions& options, Proposer* proposer,
             std::function<void()> verify)
    : runner_(runner),
      cache_(&cache),
      verify_weights_(std::move(verify)),
      samplers_(shared_pool(options.threads)),
      scheduler_(runner.limits().step_tokens, runner.limits().fewest_prompt_tokens),
      max_running_(max_running(runner.limits())),
      scratch_(samplers_.threads()) {
  samplers_.label = "sampling";
  if (options.speculate && runner.limits().step_drafts > 0) drafter_.emplace(proposer);
}

bool Batch::prepare() {
  cache_->store().collect();
  const bool loaded = poll_loads();
  retire();
  grow_leases();
  const size_t waiting = waiting_.size();
  unplaced_ = 0;
  admit();
  return loaded || waiting_.size() < waiting || !finished_.empty();
}

bool Batch::step() {
  schedule();
  if (drafter_) draft();
  if (!chunks_.empty()) run();
  retire();
  return !chunks_.empty() || !finished_.empty();
}

// First come, first served, except that a sequence which waits for another to compute its prefix can be overtaken.
void Batch::admit() {
  if (std::ranges::any_of(running_, [](const auto& running) { return running->stalled; })) return;
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < max_running_;) {
    Sequence& sequence = **next;
    const auto leads = [&](const auto& other) {
      return other->id == sequence.leader && other->lease.position < sequence.leader_goal;
    };
    if (std::ranges::any_of(running_, leads)) {
      ++next;
      continue;
    }
    const PrefixCache::Hit hit = cache_->look_up(sequence.keys());
    if (waits_for_prefix(sequence, hit.position)) {
      ++next;
      continue;
    }
    const auto open = [&] {
      return cache_->open(sequence.lease, sequence.keys(), sequence.prompt_end(), sequence.tag);
    };
    const Room room = room_for(sequence, open);
    if (room == Room::none) unplaced_ = sequence.length();
    if (room != Room::ready) return;
    sequence.hit = hit;
    const state::PromptShape shape{sequence.prompt_length(), sequence.job.preamble, sequence.job.message_starts};
    sequence.checkpoints =
        state::Checkpoints(shape, sequence.lease.position, hit.fork, cache_->store().needs_snapshots());
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
    if (!sequence.lease.loading()) start(sequence);
  }
}

// Whether a running sequence is about to compute enough of this one's prompt to be worth waiting for.
bool Batch::waits_for_prefix(Sequence& sequence, int cached) {
  for (const auto& other : running_) {
    auto common = static_cast<int>(state::common_prefix(sequence.keys(), other->keys().first(other->prompt_length())));
    // One token at least is left to give logits, unless the other's prompt ends there too and leaves them.
    if (common == sequence.length() && common < other->prompt_length()) --common;
    if (other->over() || common <= other->lease.position || common - cached < state::kMinSavedTokens) continue;
    const int goal = cache_->store().needs_snapshots() ? other->checkpoints.add_shared(common) : common;
    if (goal <= other->lease.position) continue;
    sequence.leader = other->id;
    sequence.leader_goal = goal;
    return true;
  }
  return false;
}

bool Batch::poll_loads() {
  bool any = false;
  for (auto& sequence : running_) {
    if (!sequence->lease.loading()) continue;
    const PrefixCache::Load load = cache_->poll(sequence->lease);
    any |= load != PrefixCache::Load::pending;
    if (load == PrefixCache::Load::done) start(*sequence);
    if (load == PrefixCache::Load::failed) waiting_.push_front(std::move(sequence));
  }
  std::erase(running_, nullptr);
  return any;
}

void Batch::start(Sequence& sequence) {
  if (sequence.over()) return;
  if (!sequence.cached_tokens) {
    sequence.cached_tokens = sequence.lease.position;
    sequence.channel->send(
        update::Admitted{sequence.lease.position, seconds_since(sequence.submitted), cause_of_miss(sequence)});
    note_start(sequence);
  }
  if (sequence.lease.position < sequence.length()) return;
  const int before = sequence.sampled();
  sample(sequence, {cache_->logits(sequence.lease.recurrent)}, scratch_[0]);
  count_samples(sequence, before);
}

void Batch::note_start(const Sequence& sequence) {
  const int cached = sequence.lease.position;
  totals_.prompt_tokens += sequence.prompt_length();
  totals_.cached_tokens += cached;
  totals_.cache_hits += cached > 0 ? 1 : 0;
  const std::optional<int> fork = sequence.hit.fork;
  if (!fork) return;
  ++totals_.cache_misses;
  if (misses_.size() == kMissesKept) misses_.erase(misses_.begin());
  misses_.push_back({sequence.id, sequence.prompt_length(), cached, *fork, sequence.message_at(*fork)});
}

// Gives each running sequence a KV page for its next token. When nothing is left to evict, the youngest is pre-empted,
// and what it computed goes to the prefix cache.
void Batch::grow_leases() {
  for (size_t i = 0; i < running_.size(); ++i) {
    Sequence& sequence = *running_[i];
    if (sequence.lease.loading()) continue;
    const auto grow = [&](bool may_wait) {
      return room_for(sequence, [&] { return cache_->grow(sequence.lease, may_wait); });
    };
    Room room = grow(sequence.stalled);
    while (room == Room::none && !running_.back()->lease.loading()) {
      Sequence& youngest = *running_.back();
      cache_->close(youngest.lease, youngest.keys());
      youngest.stalled = false;
      waiting_.push_front(std::move(running_.back()));
      running_.pop_back();
      ++totals_.preemptions;
      if (&youngest == &sequence) return;
      room = grow(true);
    }
    sequence.stalled = room != Room::ready;
  }
}

void Batch::schedule() {
  demands_.clear();
  for (const auto& sequence : running_) {
    const state::Lease& lease = sequence->lease;
    const auto [reach, whole] = reach_of(*sequence, runner_.limits().step_tokens);
    int end = std::min({sequence->length(), reach, static_cast<int>(lease.kv_pages.size()) * kPageTokens});
    if (const auto checkpoint = sequence->checkpoints.next()) end = std::min(end, checkpoint->position);
    const int remaining = sequence->length() - lease.position;
    demands_.push_back({.position = lease.position,
                        .available = end - lease.position,
                        .remaining = remaining,
                        .decoding = sequence->decoding(),
                        .whole = whole});
  }
  chunks_.clear();
  stepping_.clear();
  const std::span<const int> counts = scheduler_.plan(demands_);
  for (size_t i = 0; i < counts.size(); ++i) {
    state::Lease& lease = running_[i]->lease;
    const int count = counts[i] > 0 ? cache_->cover(lease, counts[i]) : 0;
    const bool cut = demands_[i].whole && count < counts[i];
    if (cut && running_.size() == 1)
      running_[i]->error = std::make_exception_ptr(Error("the KV cache has no room for an image; allow more memory"));
    if (count == 0 || cut) continue;
    Sequence& sequence = *stepping_.emplace_back(running_[i].get());
    chunks_.push_back(chunk_of(sequence, std::span(sequence.tokens).subspan(lease.position, count),
                               count == demands_[i].remaining ? 1 : 0));
  }
}

// Speculative decoding: draft tokens take only the room that the step has left.
void Batch::draft() {
  const RunnerLimits& limits = runner_.limits();
  int tokens = 0;
  int outputs = 0;
  decoders_.clear();
  for (size_t i = 0; i < chunks_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    tokens += static_cast<int>(chunks_[i].tokens.size());
    outputs += chunks_[i].outputs;
    if (!sequence.decoding()) continue;
    decoders_.push_back({&sequence.history, sequence.tokens, sequence.job.max_tokens - sequence.sampled() - 1});
  }
  only_decoding_ = decoders_.size() == chunks_.size();
  if (decoders_.empty()) return;
  drafter_->draft(decoders_, std::min({limits.step_drafts, limits.step_tokens - tokens, limits.step_outputs - outputs,
                                       kPageTokens - 1}));

  for (size_t i = 0; i < chunks_.size(); ++i) {
    if (!stepping_[i]->decoding()) continue;
    state::Lease& lease = stepping_[i]->lease;
    const std::span<const Token> draft = stepping_[i]->history.draft();
    const int count = cache_->cover(lease, static_cast<int>(draft.size()));
    chunks_[i] = chunk_of(*stepping_[i], draft.first(count), count);
    chunks_[i].drafted = count - 1;
  }
}

void Batch::run() {
  const auto began = Clock::now();
  std::span<const std::span<float>> logits;
  try {
    logits = runner_.run(chunks_);
  } catch (const gpu::Lost&) {
    throw;
  } catch (const std::exception&) {
    verify_weights_();  // which may know the cause
    for (Sequence* sequence : stepping_) sequence->error = std::current_exception();
    return;
  }
  verify_weights_();
  ++totals_.steps;
  size_t prefill_tokens = 0;
  for (size_t i = 0; i < chunks_.size(); ++i) prefill_tokens += stepping_[i]->decoding() ? 0 : chunks_[i].tokens.size();
  record(logits);
  const auto time = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - began);
  totals_.prefill_tokens += prefill_tokens;
  totals_.prefill_microseconds += prefill_tokens > 0 ? time.count() : 0;
  scheduler_.record(time);
  if (only_decoding_) drafter_->record(static_cast<int>(logits.size()), seconds_since(began));
}

// Tokens go out before anything is copied for the cache.
void Batch::record(std::span<const std::span<float>> logits) {
  std::vector<std::vector<float>> kept_logits;  // by chunk; the sampler changes the runner's
  outputs_.clear();
  for (int i = 0; i < std::ssize(logits); ++i) outputs_.push_back({logits[i], runner_.hidden(i), runner_.maxima(i)});
  first_outputs_.clear();
  int output = 0;
  for (size_t i = 0; i < stepping_.size(); output += chunks_[i++].outputs) {
    Sequence& sequence = *stepping_[i];
    first_outputs_.push_back(output);
    sequence.lease.position += static_cast<int>(chunks_[i].tokens.size()) - chunks_[i].drafted;
    if (chunks_[i].outputs == 0) continue;
    const std::span<float> row = logits[output];
    if (at_checkpoint(sequence) && sequence.lease.recurrent != nullptr) {
      kept_logits.resize(stepping_.size());
      kept_logits[i].assign(row.begin(), row.end());
    }
    if (drafter_) drafter_->follow(sequence.history);
  }
  verify_all();
  if (std::ranges::any_of(chunks_, [](const Chunk& chunk) { return chunk.drafted > 0; })) runner_.accept(accepted_);
  for (size_t i = 0; i < stepping_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    if (sequence.error) continue;
    cache_->commit(sequence.lease, sequence.keys());
    if (!at_checkpoint(sequence)) continue;
    const auto row = kept_logits.empty() ? std::span<float>() : kept_logits[i];
    cache_->save_checkpoint(sequence.lease, sequence.keys(), sequence.checkpoints.pass(), row);
  }
}

// Sequences share nothing that sampling or a grammar changes, so the threads divide them.
void Batch::verify_all() {
  const auto count = static_cast<int>(stepping_.size());
  std::vector<int> before;
  before.reserve(count);
  for (const Sequence* sequence : stepping_) before.push_back(sequence->sampled());
  accepted_.assign(count, 0);
  const int tasks = std::min(count, samplers_.threads());
  samplers_.run(tasks, [&](int task) {
    for (int i = task; i < count; i += tasks) {
      if (chunks_[i].outputs > 0) accepted_[i] = verify(i, scratch_[task]);
    }
  });
  for (int i = 0; i < count; ++i) {
    stepping_[i]->lease.position += accepted_[i];
    totals_.drafted_tokens += chunks_[i].drafted;
    totals_.accepted_tokens += accepted_[i];
    count_samples(*stepping_[i], before[i]);
  }
}

// Verifies a draft: samples as usual, and moves on to the next logits while the sampled token equals the drafted one.
// Returns how many draft tokens were accepted.
int Batch::verify(size_t chunk, Sampler::Scratch& scratch) {
  Sequence& sequence = *stepping_[chunk];
  sequence.drafted += chunks_[chunk].drafted;
  for (int accepted = 0;; ++accepted, ++sequence.accepted) {
    sample(sequence, outputs_[first_outputs_[chunk] + accepted], scratch);
    const bool more = accepted < chunks_[chunk].drafted && !sequence.over();
    if (!more || sequence.tokens.back() != chunks_[chunk].tokens[accepted + 1]) return accepted;
  }
}

void Batch::count_samples(const Sequence& sequence, int before) {
  totals_.completion_tokens += sequence.sampled() - before;
  if (before > 0 || sequence.sampled() == 0) return;
  const double seconds = seconds_since(sequence.submitted);
  const auto& bounds = FirstTokenTimes::kBounds;
  ++first_token_.counts[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
  first_token_.sum += seconds;
}

void Batch::sample(Sequence& sequence, const Output& output, Sampler::Scratch& scratch) const {
  try {
    update::Sampled sampled = sequence.sampler.sample(output.logits, sequence.length(), scratch, output.maxima);
    sampled.seconds = seconds_since(sequence.submitted);
    sampled.drafted = sequence.drafted;
    sampled.accepted = sequence.accepted;
    sequence.tokens.push_back(sampled.token);
    sequence.channel->send(std::move(sampled));
    if (drafter_) drafter_->observe(sequence.history, sequence.tokens, output.hidden);
  } catch (const std::exception&) {
    sequence.error = std::current_exception();
    return;
  }
  if (std::ranges::count(sequence.job.stop_tokens, sequence.tokens.back()) > 0) {
    sequence.ended = update::Ended::stop_token;
  } else if (sequence.sampled() >= sequence.job.max_tokens) {
    sequence.ended = update::Ended::length;
  }
}

void Batch::retire() {
  const auto leaves = [this](Sequence& sequence) {
    if (!sequence.over() && sequence.channel->cancelled()) sequence.ended = update::Ended::cancelled;
    if (!sequence.over() || sequence.lease.loading()) return false;
    if (sequence.error) {
      ++totals_.failed;
      cache_->abandon(sequence.lease);
    } else {
      cache_->close(sequence.lease, sequence.keys());
    }
    return true;
  };
  move_if(waiting_, finished_, leaves);
  move_if(running_, finished_, leaves);
}

void Batch::end_longer_than(int tokens) {
  for (const auto& sequence : waiting_) {
    if (sequence->length() <= tokens) continue;
    if (sequence->sampled() > 0) {
      sequence->ended = update::Ended::length;
    } else {
      sequence->error = std::make_exception_ptr(ContextOverflow(sequence->length(), tokens - 1));
    }
  }
}

// A sequence goes on from its tokens alone, as after a pre-emption.
void Batch::suspend(bool keep) {
  if (drafter_) drafter_->suspend();
  cache_->store().await_disk();  // a sequence cannot leave while it loads
  if (keep) poll_loads();
  for (; !running_.empty(); running_.pop_back()) {
    Sequence& sequence = *waiting_.emplace_front(std::move(running_.back()));
    if (keep && !sequence.error) cache_->close(sequence.lease, sequence.keys());
    sequence.lease = {};
    sequence.stalled = false;
  }
}

void Batch::resume(PrefixCache& cache) {
  const RunnerLimits& limits = runner_.limits();
  cache_ = &cache;
  scheduler_ = Scheduler(limits.step_tokens, limits.fewest_prompt_tokens);
  max_running_ = max_running(limits);
  if (drafter_) drafter_->resume();
}

void Batch::cancel_all() {
  for (const Sequences* sequences : {&waiting_, &running_}) {
    for (const auto& sequence : *sequences) sequence->ended = update::Ended::cancelled;
  }
}

void Batch::forget(const Digest& tag) {
  for (const Sequences* sequences : {&waiting_, &running_}) {
    for (const auto& sequence : *sequences) {
      if (sequence->tag == tag) sequence->ended = update::Ended::cancelled;
    }
  }
  cache_->store().await_disk();  // a sequence cannot leave while it loads
  poll_loads();
  retire();
  cache_->forget(tag, leases());
}

void Batch::fail_all(const std::exception_ptr& error) {
  for (Sequences* sequences : {&waiting_, &running_}) {
    std::erase(*sequences, nullptr);
    for (const auto& sequence : *sequences) sequence->error = error;
  }
}

void Batch::describe(Status& status) {
  state::Store& store = cache_->store();
  status.queued = static_cast<int>(waiting_.size());
  status.sessions.clear();
  for (const auto& sequence : running_) {
    status.sessions.push_back({.id = sequence->id,
                               .prompt_tokens = sequence->prompt_length(),
                               .cached_tokens = sequence->cached_tokens.value_or(0),
                               .read_tokens = std::min(sequence->lease.position, sequence->prompt_length()),
                               .completion_tokens = sequence->sampled(),
                               .seconds = seconds_since(sequence->submitted)});
  }
  status.memory.pages = store.pool(Kind::kv_page).taken_bytes() + store.pool(Kind::window_page).taken_bytes();
  status.memory.recurrent = running_.size() * store.pool(Kind::snapshot).block_bytes();
  status.memory.snapshots = store.pool(Kind::snapshot).taken_bytes() - status.memory.recurrent;
  status.disk = store.disk_use();
  const ExpertTraffic experts = runner_.expert_traffic();
  totals_.expert_used_bytes = experts.used;
  totals_.expert_missed_bytes = experts.missed;
  totals_.expert_read_bytes = experts.read;
  totals_.expert_choices = experts.chosen;
  totals_.expert_gpu_hits = experts.on_device;
  totals_.expert_uploaded_bytes = experts.uploaded;
  status.totals = totals_;
  status.first_token = first_token_;
  status.misses = misses_;
}

std::vector<Prefix> Batch::prefixes(size_t most) {
  std::map<uint64_t, std::span<const Token>> computed;
  for (const auto& sequence : running_) {
    computed[sequence->id] = sequence->keys().first(sequence->lease.position);
  }
  return state::outline(cache_->store(), computed, most);
}

void Batch::rest() {
  for (Sampler::Scratch& scratch : scratch_) scratch = {};
  if (drafter_) drafter_->rest();
}

void Batch::audit() { cache_->audit(leases()); }

std::vector<const state::Lease*> Batch::leases() const {
  std::vector<const state::Lease*> leases;
  leases.reserve(running_.size());
  for (const auto& sequence : running_) leases.push_back(&sequence->lease);
  return leases;
}

}  // namespace hone
