#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "device/gpu.h"
#include "device/metal/residency.h"

namespace hone::gpu::metal {

struct Setup {
  std::filesystem::path runtime = "/usr/lib/libobjc.A.dylib";
  std::filesystem::path framework = "/System/Library/Frameworks/Metal.framework/Metal";
  std::chrono::milliseconds time_limit = std::chrono::minutes(1);  // of one run
  Features allowed;
  std::filesystem::path graphics = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics";
  Renewal renewal;
  SystemMemory (*system_memory)() = hone::system_memory;
};

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup);

}  // namespace hone::gpu::metal
