#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "base/task_split.h"
#include "base/thread.h"
#include "base/topology.h"

namespace hone {

// Runs numbered tasks on the calling thread and some workers. Each thread starts on its own consecutive tasks,
// so that it reads one stream of memory, and then steals others' from the far end. A job ends when its tasks do:
// it does not wait for a worker that the system has not scheduled. Workers sleep soon after the last job.
//
// Several threads may run jobs at once. The workers then divide themselves between the jobs, and each caller works on
// its own, so a long job such as loading a model never stalls another.
class ThreadPool {
 public:
  // With `mixed_cores`, the tasks that a thread starts with are in proportion to its speed.
  explicit ThreadPool(int threads, bool mixed_cores = topology().mixed_cores);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }

  // Calls task(i) for each i in [0, count), and rethrows the first exception.
  template <class Task>
  void run(int count, const Task& task) {
    run(count, task, threads_, {});
  }

  // For measuring: from now on, this runs each job in the pool's place. Null ends that. No job may be running.
  using Recorder = std::function<void(std::string_view label, int count, const std::function<void(int)>& task)>;
  void record(Recorder recorder) { recorder_ = std::move(recorder); }

 private:
  friend class ThreadTeam;
  using Call = void(const void* closure, int index);

  struct alignas(8) Range {
    int32_t next = 0;
    int32_t end = 0;
  };
  struct alignas(64) Lane {
    std::atomic<Range> tasks;
    std::atomic<unsigned> done = 0;  // by its thread, in the latest job
  };

  struct alignas(64) LaneSet {
    std::atomic<uint64_t> bits = 0;
  };

  // What one caller needs. It is used again by later callers.
  struct Job {
    explicit Job(int threads) : lanes(threads), loaded((threads + 63) / 64), split(threads) {}

    std::vector<Lane> lanes;
    std::vector<LaneSet> loaded;  // those with tasks left, so that a thief need not look at the others
    TaskSplit split;
    // Read only by a thread that holds one of the job's tasks, so never while they change.
    const void* closure = nullptr;
    Call* call = nullptr;
    alignas(64) std::atomic<int> unfinished = 0;
    alignas(64) std::atomic<bool> taken = false;
    std::mutex failure_mutex;
    std::exception_ptr failure;
  };

  template <class Task>
  void run(int count, const Task& task, int threads, std::string_view label) {
    if (recorder_) return recorder_(label, count, std::cref(task));
    if (count == 1) return task(0);
    post(count, threads, &task, [](const void* closure, int index) { (*static_cast<const Task*>(closure))(index); });
  }

  void post(int count, int threads, const void* closure, Call* call);
  Job* take_job();
  void serve(int lane);
  // A worker gives the value of `posted_` that woke it, and leaves the job when that changes.
  void work(Job& job, int lane, const int* posted);
  // Runs a lane's tasks, from the near end if it is the thread's own. Returns how many.
  int drain(Job& job, int lane, bool own, const int* posted);

  const int threads_;
  const bool mixed_cores_;
  std::deque<Job> jobs_;
  Recorder recorder_;
  alignas(64) std::atomic<int> posted_ = 0;  // counts the jobs that have begun
  std::atomic<int> jobs_used_ = 1;           // the most that have run at once
  std::atomic<int> wanted_;                  // threads, by the latest job; the others sleep
  std::atomic<bool> stopping_ = false;
  std::vector<Thread> workers_;
};

// The first few threads of a pool. Work that is bound by memory may be faster on fewer than all.
class ThreadTeam {
 public:
  // 0 is all of them.
  ThreadTeam(ThreadPool& pool, int threads = 0)  // NOLINT(google-explicit-constructor)
      : pool_(&pool), threads_(threads > 0 ? std::min(threads, pool.threads()) : pool.threads()) {}

  [[nodiscard]] int threads() const { return threads_; }

  // As ThreadPool::run.
  template <class Task>
  void run(int count, const Task& task) const {
    pool_->run(count, task, threads_, label);
  }

  std::string_view label;  // of its jobs, for a recorder

 private:
  ThreadPool* pool_;
  int threads_;
};

// The process's pool of thread_count(requested) threads, which all models share.
ThreadPool& shared_pool(int requested);

}  // namespace hone
