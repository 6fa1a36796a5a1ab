#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "device/gpu.h"

namespace hone::gpu::metal {

struct Setup {
  std::filesystem::path runtime = "/usr/lib/libobjc.A.dylib";
  std::filesystem::path framework = "/System/Library/Frameworks/Metal.framework/Metal";
  std::chrono::milliseconds time_limit = std::chrono::minutes(1);  // of one run
  Features allowed;
};

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup);

}  // namespace hone::gpu::metal
