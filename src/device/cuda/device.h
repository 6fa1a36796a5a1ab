#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "device/gpu.h"

namespace hone::gpu::cuda {

// Where to look for NVIDIA's libraries, best first.
struct Setup {
  std::vector<std::filesystem::path> drivers;
  std::vector<std::filesystem::path> compilers;
  std::chrono::milliseconds time_limit = std::chrono::minutes(1);  // of one run
  Features allowed;
};

// The installation's own lib/ folder, then the system's.
Setup usual_setup();

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup);

}  // namespace hone::gpu::cuda
