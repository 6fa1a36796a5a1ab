#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/gpu/kernels/code.h"

namespace hone::gpu {

// A launch that may be too long for one submission.
struct Work {
  const Module* module = nullptr;
  const Code* code = nullptr;
  std::vector<uint64_t> arguments;
  Counts counts{};  // which give its blocks
  double load = 0;  // see load_of
  int first_y = 0;  // of its blocks
  bool awaits_host = false;
};

// Launches in order, in as few submissions as keep each from the device's watchdog. The host waits for each, which
// also gives the screen its turn. A driver that refuses to record or run them causes a KernelFault.
class Submissions {
 public:
  explicit Submissions(Device& device) : device_(&device) {}

  // Splits it into ranges of blocks, if it must and the code allows.
  void add(const Work& work);
  void add(Launch launch, double load);
  // Work for the host, between the launches before and after it.
  void add(std::function<void()> on_host) { all_.push_back({.on_host = std::move(on_host)}); }
  // Likewise, but where the device allows, it goes on up to a launch that `awaits_host`. The work must not use it.
  void hand_over(std::function<void()> on_host);
  // Makes later runs replays, if the device uses recordings.
  void record();
  void run() const;

  struct Tally {
    int launches = 0;
    int waits = 0;  // of the host, until the device has nothing left to do
    int handovers = 0;
  };
  [[nodiscard]] Tally tally() const;

 private:
  struct Submission {
    std::vector<Launch> launches;
    double load = 0;
    std::unique_ptr<Recording> recording;
    std::function<void()> on_host;  // in place of launches
  };
  struct Range {
    std::array<int, 2> first;  // block, along x and y
    std::array<int, 3> blocks;
    double load;
  };

  void split(const Work& work, const Range& range, bool y_too, int axis);
  void append(const Work& work, const Range& range);

  Device* device_;
  std::vector<Submission> all_;
  std::shared_ptr<std::exception_ptr> failure_ =
      std::make_shared<std::exception_ptr>();  // of work that was handed over
};

}  // namespace hone::gpu
