#include "base/thread_pool.h"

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

ThreadPool::ThreadPool(int threads, bool mixed_cores) : threads_(threads), mixed_cores_(mixed_cores) {
  for (int job = 0; job < kMostJobs; ++job) jobs_.emplace_back(threads);
  for (int lane = 1; lane < threads; ++lane) workers_.emplace_back([this, lane] { serve(lane); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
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

void ThreadPool::run(int count, const void* closure, Call* call) {
  Job* job = take_job();
  if (job == nullptr) {
    for (int index = 0; index < count; ++index) call(closure, index);
    return;
  }
  job->closure = closure;
  job->call = call;
  job->unfinished.store(count, std::memory_order_relaxed);
  for (int lane = 0; lane < threads_; ++lane) {
    const Range tasks{job->split.first(lane, count), job->split.first(lane + 1, count)};
    job->lanes[lane].tasks.store(tasks, std::memory_order_release);
  }
  ++posted_;
  posted_.notify_all();

  work(*job, 0, nullptr);
  await(job->unfinished, [](int tasks) { return tasks == 0; });
  if (mixed_cores_) job->split.learn(count, [&](int lane) { return job->lanes[lane].done.exchange(0); });
  const std::exception_ptr failure = std::exchange(job->failure, nullptr);
  job->taken.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::serve(int lane) {
  for (int seen = 0; !stopping_;) {
    await(posted_, [&](int posted) { return std::exchange(seen, posted) != posted; });
    const int used = jobs_used_.load(std::memory_order_relaxed);
    for (int i = 0; i < used; ++i) work(jobs_[(lane + i) % used], lane, &seen);
  }
}

void ThreadPool::work(Job& job, int lane, const int* posted) {
  int done = 0;
  const auto stays = [&] { return posted == nullptr || *posted == posted_.load(std::memory_order_relaxed); };
  for (int i = 0; i < threads_; ++i) {
    std::atomic<Range>& tasks = job.lanes[(lane + i) % threads_].tasks;
    for (Range range = tasks.load(std::memory_order_relaxed); range.next < range.end && stays();) {
      const Range rest = i == 0 ? Range{range.next + 1, range.end} : Range{range.next, range.end - 1};
      if (!tasks.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
      try {
        job.call(job.closure, i == 0 ? range.next : rest.end);
      } catch (...) {
        const std::scoped_lock lock(job.failure_mutex);
        if (!job.failure) job.failure = std::current_exception();
      }
      ++done;
      range = rest;
    }
  }
  if (mixed_cores_ && done > 0) job.lanes[lane].done += done;
  if (done > 0 && job.unfinished.fetch_sub(done) == done) job.unfinished.notify_one();
}

ThreadPool& shared_pool(int requested) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, ThreadPool>;  // never destroyed: an engine may outlive any other static
  const int threads = thread_count(requested);
  const std::scoped_lock lock(mutex);
  return pools.try_emplace(threads, threads).first->second;
}

}  // namespace hone
