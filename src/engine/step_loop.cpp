#include "engine/step_loop.h"

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <future>
#include <mutex>

#include "base/fail.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "device/errors.h"
#include "engine/batch.h"
#include "engine/health_check.h"
#include "engine/speculative/proposer.h"
#include "graph/budget.h"

namespace hone {
namespace {

constexpr auto kHousekeepingInterval = std::chrono::seconds(1);
constexpr auto kReloadInterval = std::chrono::minutes(1);  // while that fails, and no request comes

}  // namespace

class StepLoop::Impl {
 public:
  Impl(Runner& runner, const EngineOptions& options, Digest model, Proposer* proposer,
       std::function<SystemMemory()> system, std::function<void()> verify, std::function<size_t()> set_aside)
      : runner_(runner),
        proposer_(proposer),
        model_(model),
        system_(std::move(system)),
        set_aside_(std::move(set_aside)),
        options_(options),
        cache_(make_cache()),
        context_(std::min(options.context, cache_->capacity(budget_.most))),
        batch_(runner, *cache_, options, proposer, std::move(verify)),
        health_check_(runner) {
    if (context_ == 0) {
      const RunnerLimits limits = joint_limits();
      require_budget(limits, runner.state_layout(), options);
      fail("the model takes {}, which leaves no memory for a conversation; close other programs",
           format_bytes(limits.weight_bytes + limits.scratch_bytes));
    }
    if (context_ < options.context) logger().warn("the memory budget limits the context to {} tokens", context_);
    describe();
    thread_ = Thread([this] { work(); });
  }

  ~Impl() {
    post([this] {
      stopping_ = true;
      batch_.cancel_all();
    });
    thread_.join();
    cache_->store().flush();
  }

  Updates submit(Job job, Digest tag) {
    const auto length = static_cast<int>(job.prompt.size());
    if (length >= context_) throw ContextOverflow(length, context_ - 1);
    job.max_tokens = std::min(job.max_tokens, context_ - length);
    auto channel = std::make_shared<Channel>([this] { wake(); });
    auto sequence = std::make_unique<Sequence>(std::move(job), channel);
    sequence->tag = tag;

    const std::lock_guard lock(mutex_);
    if (queued() >= std::max(1, options_.max_queue)) {
      ++refused_;
      throw QueueFull(fmt::format("{} requests are waiting already; try again shortly", queued()));
    }
    sequence->id = ++requests_;
    inbox_.push_back(std::move(sequence));
    woken_ = true;
    changed_.notify_one();
    return Updates(channel);
  }

  Status status() const {
    const std::lock_guard lock(mutex_);
    Status status = status_;
    status.queued = queued();
    status.totals.requests = requests_;
    status.totals.refused = refused_;
    return status;
  }

  Health health() const {
    const std::lock_guard lock(mutex_);
    return fault_ ? Health{Health::State::failing, *fault_} : Health{};
  }

  std::vector<Prefix> prefixes(size_t most) {
    std::vector<Prefix> prefixes;
    call([&] { prefixes = batch_.prefixes(most); });
    return prefixes;
  }

  void clear_cache() {
    call([this] { cache_->store().clear(); });
  }

  void forget(Digest tag) {
    call([&] {
      batch_.forget(tag);
      if (moved_) state::remove_tagged_state(tag);
    });
  }

  void audit() {
    call([this] { batch_.audit(); });
  }

  int context() const { return context_; }

 private:
  int queued() const { return status_.queued + static_cast<int>(inbox_.size()); }

  void wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    changed_.notify_one();
  }

  // Has the loop's thread do something between two steps.
  std::future<void> post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    changed_.notify_one();
    return tasks_.emplace_back(std::move(task)).get_future();
  }

  void call(const std::function<void()>& task) {
    post([&] {
      task();
      publish();
    }).get();
  }

  void work() {
    for (bool busy = false; !stopping_ || !batch_.empty();) {
      if (!busy) sleep();
      receive();
      try {
        if (unloaded_ && !stopping_ && (!batch_.empty() || state::Clock::now() >= next_reload_)) reload(0);
        follow_set_aside();
        busy = batch_.prepare();
        if (batch_.unplaced() > 0) busy |= make_room(batch_.unplaced());
        if (busy) publish();
        busy |= batch_.step();
        housekeep(busy);
      } catch (const gpu::Lost& error) {
        logger().warn("{}; the model is loaded again", error.what());
        reload(0);
        busy = true;
      } catch (const std::exception&) {
        batch_.fail_all(std::current_exception());
        busy = !batch_.empty();
      }
      publish();
    }
  }

  // The runner's, with the proposer's memory, and what is set aside.
  RunnerLimits joint_limits() const {
    RunnerLimits limits = runner_.limits();
    limits.weight_bytes += aside_;
    if (proposer_ == nullptr) return limits;
    limits.weight_bytes += proposer_->weight_bytes();
    limits.scratch_bytes += proposer_->scratch_bytes(Drafter::kMostContexts);
    return limits;
  }

  // Sets the budget too.
  std::unique_ptr<state::PrefixCache> make_cache() {
    budget_ = state_budget(joint_limits(), options_);
    return std::make_unique<state::PrefixCache>(
        runner_, state::PrefixCache::Options{budget_.now, model_, options_.disk_cache}, [this] { wake(); });
  }

  void follow_set_aside() {
    const size_t bytes = set_aside_();
    if (std::exchange(aside_, bytes) == bytes || options_.memory == 0) return;
    const StateBudget left = state_budget(joint_limits(), options_);
    budget_ = {std::min(budget_.now, left.now), std::min(budget_.most, left.most)};
    cache_->store().set_budget(budget_.now);
  }

  // For a sequence whose KV cache does not fit. False if it can only wait for others to end.
  bool make_room(int tokens) {
    const int capacity = cache_->capacity(budget_.now);
    if (budget_.most > budget_.now) {
      logger().info("room for {} tokens is too little, so the model is loaded again with more", capacity);
      reload(2 * std::min(std::max(tokens, capacity), INT_MAX / 2));  // so that it happens seldom
      return true;
    }
    if (tokens <= capacity) return false;
    batch_.end_longer_than(capacity);  // only a reload, or a vision tower, can leave less than the context
    return true;
  }

  // As Runner::reload. Sequences go on from what the disk has of their state, and compute the rest again.
  void reload(int tokens) {
    batch_.suspend(tokens > 0);
    if (tokens > 0) cache_->store().flush();
    cache_.reset();
    const std::string arithmetic = runner_.state_layout().arithmetic;
    try {
      runner_.reload(tokens);
      cache_ = make_cache();
      unloaded_.reset();
    } catch (const std::exception& error) {
      if (!unloaded_) logger().error("the model cannot answer: {}", error.what());
      unloaded_ = error.what();
      next_reload_ = state::Clock::now() + kReloadInterval;
      batch_.fail_all(std::current_exception());
      cache_ = std::make_unique<state::PrefixCache>(runner_, state::PrefixCache::Options{0, model_, 0}, [] {});
      budget_ = {};
    }
    moved_ = moved_ || unloaded_ || runner_.state_layout().arithmetic != arithmetic;
    batch_.resume(*cache_);
  }

  void describe() {
    const RunnerLimits limits = joint_limits();
    status_.memory = {.budget = limits.weight_bytes + limits.scratch_bytes + budget_.now,
                      .weights = limits.weight_bytes,
                      .scratch = limits.scratch_bytes};
    batch_.describe(status_);
  }

  void sleep() {
    std::unique_lock lock(mutex_);
    const auto woken = [this] { return woken_; };
    if (resting_ && cache_->store().used_bytes() == 0 && !fault_) {
      changed_.wait(lock, woken);
    } else {
      changed_.wait_until(lock, next_housekeeping_, woken);
    }
  }

  void receive() {
    std::unique_lock lock(mutex_);
    woken_ = false;
    status_.queued = queued();
    for (auto& sequence : inbox_) batch_.add(std::move(sequence));
    inbox_.clear();
    auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (auto& task : tasks) task();
  }

  // Releases memory that is idle, or that the system needs.
  void housekeep(bool busy) {
    state::Store& store = cache_->store();
    const auto now = state::Clock::now();
    if (busy) {
      last_busy_ = now;
      resting_ = false;
    }
    store.trim(resting_);
    if (now < next_housekeeping_) return;
    next_housekeeping_ = now + kHousekeepingInterval;
    health_check_.retry();
    store.spill_unused(now - options_.idle);
    const SystemMemory memory = system_();
    // Evicting state from a GPU would give the system nothing.
    const auto shortage = static_cast<double>(left_of(system_reserve(memory), memory.available));
    const double on_host = runner_.limits().host_state_fraction;
    if (shortage > 0 && on_host > 0) store.shed(static_cast<size_t>(shortage / on_host));
    if (!resting_ && batch_.empty() && now - last_busy_ >= options_.idle) {
      resting_ = true;
      runner_.rest();
      batch_.rest();
      store.trim(true);
      trim_heap();
    }
  }

  // Updates the status before it tells the readers, so that a finished request is already counted.
  void publish() {
    const Batch::Sequences finished = batch_.take_finished();
    for (const auto& sequence : finished) health_check_.observe(*sequence);
    {
      const std::lock_guard lock(mutex_);
      describe();
      fault_ = unloaded_ ? unloaded_ : health_check_.fault();
    }
    for (const auto& sequence : finished) {
      if (sequence->error) {
        sequence->channel->fail(sequence->error);
      } else {
        sequence->channel->send(sequence->ended.value_or(update::Ended::cancelled));
      }
    }
  }

  // Shared with callers and the disk's thread.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  Batch::Sequences inbox_;
  std::vector<std::packaged_task<void()>> tasks_;
  Status status_;
  std::optional<std::string> fault_;
  uint64_t requests_ = 0;
  uint64_t refused_ = 0;

  Runner& runner_;
  Proposer* proposer_;
  Digest model_;
  std::function<SystemMemory()> system_;
  std::function<size_t()> set_aside_;
  size_t aside_ = 0;  // as the budget has it
  EngineOptions options_;
  StateBudget budget_;
  std::unique_ptr<state::PrefixCache> cache_;
  int context_;
  Batch batch_;
  HealthCheck health_check_;
  std::optional<std::string> unloaded_;  // why the latest reload failed
  state::Clock::time_point next_reload_;
  bool moved_ = false;  // the disk may have state that the cache does not know
  bool stopping_ = false;
  bool resting_ = false;
  state::Clock::time_point last_busy_ = state::Clock::now();
  state::Clock::time_point next_housekeeping_;
  Thread thread_;
};

StepLoop::StepLoop(Runner& runner, const EngineOptions& options, Digest model, Proposer* proposer,
                   std::function<SystemMemory()> system, std::function<void()> verify,
                   std::function<size_t()> set_aside)
    : impl_(std::make_unique<Impl>(runner, options, model, proposer, std::move(system), std::move(verify),
                                   std::move(set_aside))) {}
StepLoop::~StepLoop() = default;

Updates StepLoop::submit(Job job, Digest tag) { return impl_->submit(std::move(job), tag); }
int StepLoop::context() const { return impl_->context(); }
Status StepLoop::status() const { return impl_->status(); }
Health StepLoop::health() const { return impl_->health(); }
std::vector<Prefix> StepLoop::prefixes(size_t most) const { return impl_->prefixes(most); }
void StepLoop::clear_cache() { impl_->clear_cache(); }
void StepLoop::forget(Digest tag) { impl_->forget(tag); }
void StepLoop::audit() { impl_->audit(); }

}  // namespace hone
