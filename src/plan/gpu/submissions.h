#pragma once

#include <memory>
#include <vector>

#include "device/gpu.h"

namespace hone::gpu {

// Launches in order, in as few submissions to a device as hold their loads. A submission holds a load of 1.
// A driver that refuses to record or run them causes a KernelFault.
class Submissions {
 public:
  explicit Submissions(Device& device) : device_(&device) {}

  void add(Launch launch, double load);
  // Makes later runs replays, if the device uses recordings.
  void record();
  void run() const;

 private:
  struct Submission {
    std::vector<Launch> launches;
    double load = 0;
    std::unique_ptr<Recording> recording;
  };

  Device* device_;
  std::vector<Submission> all_;
};

}  // namespace hone::gpu
