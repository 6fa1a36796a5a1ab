#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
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
    if (count == 1) return task(0);
    run(count, &task, [](const void* closure, int index) { (*static_cast<const Task*>(closure))(index); });
  }

 private:
  using Call = void(const void* closure, int index);

  struct alignas(8) Range {
    int32_t next = 0;
    int32_t end = 0;
  };
  struct alignas(64) Lane {
    std::atomic<Range> tasks;
    std::atomic<unsigned> done = 0;  // by its thread, in the latest job
  };

  // What one caller needs. It is used again by later callers.
  struct Job {
    explicit Job(int threads) : lanes(threads), split(threads) {}

    std::vector<Lane> lanes;
    TaskSplit split;
    // Read only by a thread that holds one of the job's tasks, so never while they change.
    const void* closure = nullptr;
    Call* call = nullptr;
    alignas(64) std::atomic<int> unfinished = 0;
    alignas(64) std::atomic<bool> taken = false;
    std::mutex failure_mutex;
    std::exception_ptr failure;
  };

  void run(int count, const void* closure, Call* call);
  Job* take_job();
  void serve(int lane);
  // A worker gives the value of `posted_` that woke it, and leaves the job when that changes.
  void work(Job& job, int lane, const int* posted);

  const int threads_;
  const bool mixed_cores_;
  std::deque<Job> jobs_;
  alignas(64) std::atomic<int> posted_ = 0;  // counts the jobs that have begun
  std::atomic<int> jobs_used_ = 1;           // the most that have run at once
  std::atomic<bool> stopping_ = false;
  std::vector<Thread> workers_;
};

// The process's pool of thread_count(requested) threads, which all models share.
ThreadPool& shared_pool(int requested);

}  // namespace hone
