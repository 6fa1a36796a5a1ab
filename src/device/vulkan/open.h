#pragma once

#include "device/gpu.h"

namespace hone::gpu::vulkan {

struct Instance;

// What Hone may use of a device. With other values, one device can stand in for other kinds.
struct Allowed {
  Features features;
  int least_tile = 8;       // of cooperative matrices
  bool host_access = true;  // to unified memory
};

constexpr Allowed kBaseline{.features = {.matrices = false, .byte_dot = false, .halves = false}, .host_access = false};

// Without an instance, it makes one.
std::vector<std::shared_ptr<Device>> open_devices(const Allowed& allowed,
                                                  std::shared_ptr<const Instance> instance = {});

}  // namespace hone::gpu::vulkan
