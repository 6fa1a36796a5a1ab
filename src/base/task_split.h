#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace hone {

// Divides a job's tasks between threads in proportion to how many each has been finishing. Measuring finds
// performance and efficiency cores without pinning a thread, which macOS does not allow.
class TaskSplit {
 public:
  explicit TaskSplit(int threads) : bounds_(threads + 1) {
    for (int thread = 0; thread <= threads; ++thread) bounds_[thread] = thread * kUnit;
  }

  // A thread's first task of `count`, which go to the first `threads`. Its last comes before the next thread's first.
  [[nodiscard]] int first(int thread, int threads, int count) const {
    if (thread == threads) return count;
    return static_cast<int>(count * bounds_[thread] / std::max<int64_t>(bounds_[threads], 1));
  }

  // Moves the split a little towards that of a finished job, in which each thread did `done(thread)` tasks.
  template <class Done>
  void learn(int count, Done done) {
    const int threads = static_cast<int>(bounds_.size()) - 1;
    const bool informative = count >= 2 * threads;  // with fewer tasks, it is chance who gets one
    int64_t before = 0;
    for (int thread = 0; thread + 1 < threads; ++thread) {
      before += done(thread);
      int64_t& bound = bounds_[thread + 1];
      if (informative) bound = (bound * (kWindow - 1) + before * bounds_.back() / count) / kWindow;
    }
  }

 private:
  static constexpr int64_t kUnit = 1 << 16;  // one thread's part of an even split
  static constexpr int64_t kWindow = 16;     // jobs, in the moving average

  std::vector<int64_t> bounds_;
};

}  // namespace hone
