#include "base/thread_pool.h"

#include <bit>
#include <chrono>
#include <map>
#include <utility>

namespace hone {
namespace {

// Longer than the gap between two steps, and much shorter than a time slice: a thread that waits longer for
// another is better off leaving its core to it.
constexpr std::chrono::microseconds kSpin{300};
constexpr int kMostJobs = 8;  // at once; a further caller gets no help from the workers

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // waits about as long; `yield` does nothing on most cores
#endif
}

template <class Done>
void await(const std::atomic<int>& word, Done done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  bool spinning = true;
  for (unsigned round = 1;; ++round) {
    const int value = word.load(std::memory_order_acquire);
    if (done(value)) return;
    if (!spinning) word.wait(value, std::memory_order_acquire);
    if (round % 16 == 0) spinning = std::chrono::steady_clock::now() < deadline;
    relax();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads, bool mixed_cores) : threads_(threads), mixed_cores_(mixed_cores), wanted_(threads) {
  for (int job = 0; job < kMostJobs; ++job) jobs_.emplace_back(threads);
  for (int lane = 1; lane < threads; ++lane) workers_.emplace_back([this, lane] { serve(lane); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  wanted_ = threads_;
  wanted_.notify_all();
  ++posted_;
  posted_.notify_all();
}

// Null if all are taken.
ThreadPool::Job* ThreadPool::take_job() {
  for (int index = 0; index < kMostJobs; ++index) {
    if (jobs_[index].taken.exchange(true, std::memory_order_acquire)) continue;
    // Only a job past the first reads `jobs_used_`, on whose cache line the workers spin.
    for (int used = 1; used <= index && !jobs_used_.compare_exchange_weak(used, index + 1);) continue;
    return &jobs_[index];
  }
  return nullptr;
}

void ThreadPool::post(int count, int threads, const void* closure, Call* call) {
  Job* job = take_job();
  if (job == nullptr) {
    for (int index = 0; index < count; ++index) call(closure, index);
    return;
  }
  job->closure = closure;
  job->call = call;
  job->unfinished.store(count, std::memory_order_relaxed);
  const auto tasks_of = [&](int lane) {
    return Range{job->split.first(lane, threads, count), job->split.first(lane + 1, threads, count)};
  };
  // The bits come first, since a thread that is still about may take a lane's last task at once.
  for (int first = 0; first < threads; first += 64) {
    uint64_t bits = 0;
    for (int lane = first; lane < std::min(first + 64, threads); ++lane) {
      if (const Range tasks = tasks_of(lane); tasks.next < tasks.end) bits |= uint64_t{1} << lane % 64;
    }
    job->loaded[first / 64].bits.store(bits, std::memory_order_relaxed);
  }
  for (int lane = 0; lane < threads; ++lane) job->lanes[lane].tasks.store(tasks_of(lane), std::memory_order_release);
  if (wanted_.load(std::memory_order_relaxed) != threads) {
    wanted_ = threads;
    wanted_.notify_all();
  }
  ++posted_;
  posted_.notify_all();

  work(*job, 0, nullptr);
  await(job->unfinished, [](int tasks) { return tasks == 0; });
  const bool all = threads == threads_;  // the split among fewer tells nothing of the others
  if (mixed_cores_) job->split.learn(all ? count : 0, [&](int lane) { return job->lanes[lane].done.exchange(0); });
  const std::exception_ptr failure = std::exchange(job->failure, nullptr);
  job->taken.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::serve(int lane) {
  for (int seen = 0; !stopping_;) {
    await(posted_, [&](int posted) { return std::exchange(seen, posted) != posted; });
    if (lane >= wanted_.load(std::memory_order_relaxed)) await(wanted_, [&](int wanted) { return lane < wanted; });
    const int used = jobs_used_.load(std::memory_order_relaxed);
    for (int i = 0; i < used; ++i) work(jobs_[(lane + i) % used], lane, &seen);
  }
}

void ThreadPool::work(Job& job, int lane, const int* posted) {
  int done = drain(job, lane, /*own=*/true, posted);
  // Each thief starts with the lanes after its own, so that they spread out.
  for (size_t i = 0; i < job.loaded.size(); ++i) {
    const size_t set = (lane / 64 + i) % job.loaded.size();
    uint64_t untried = ~uint64_t{0};
    while ((untried &= job.loaded[set].bits.load(std::memory_order_relaxed)) != 0) {
      const int bit = (std::countr_zero(std::rotr(untried, lane)) + lane) % 64;
      untried &= ~(uint64_t{1} << bit);
      done += drain(job, static_cast<int>(set) * 64 + bit, /*own=*/false, posted);
    }
  }
  if (mixed_cores_ && done > 0) job.lanes[lane].done += done;
  if (done > 0 && job.unfinished.fetch_sub(done) == done) job.unfinished.notify_one();
}

int ThreadPool::drain(Job& job, int lane, bool own, const int* posted) {
  int done = 0;
  const auto stays = [&] { return posted == nullptr || *posted == posted_.load(std::memory_order_relaxed); };
  std::atomic<Range>& tasks = job.lanes[lane].tasks;
  for (Range range = tasks.load(std::memory_order_relaxed); range.next < range.end && stays();) {
    const Range rest = own ? Range{range.next + 1, range.end} : Range{range.next, range.end - 1};
    if (!tasks.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
    if (rest.next == rest.end) job.loaded[lane / 64].bits.fetch_and(~(uint64_t{1} << lane % 64));
    try {
      job.call(job.closure, own ? range.next : rest.end);
    } catch (...) {
      const std::scoped_lock lock(job.failure_mutex);
      if (!job.failure) job.failure = std::current_exception();
    }
    ++done;
    range = rest;
  }
  return done;
}

ThreadPool& shared_pool(int requested) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, ThreadPool>;  // never destroyed: an engine may outlive any other static
  const int threads = thread_count(requested);
  const std::scoped_lock lock(mutex);
  return pools.try_emplace(threads, threads).first->second;
}

}  // namespace hone
