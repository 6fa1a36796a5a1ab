#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "device/gpu.h"

namespace hone::gpu::cuda {

// Where to look for NVIDIA's libraries, best first.
struct Setup {
  std::vector<std::filesystem::path> drivers = {"libcuda.so.1", "nvcuda.dll"};
  std::vector<std::filesystem::path> compilers;                    // if none, those that find_nvrtc() gives
  std::chrono::milliseconds time_limit = std::chrono::minutes(1);  // of one run
  Features allowed;
  SystemMemory (*system_memory)() = hone::system_memory;
};

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup);

}  // namespace hone::gpu::cuda
