#pragma once

#include <optional>

#include "device/gpu.h"
#include "device/vulkan/instance.h"
#include "device/vulkan/open.h"

namespace hone::gpu::vulkan {

// A physical device, and what Hone will use of it.
struct Adapter {
  // Throws if the device lacks something that every kernel needs.
  Adapter(const Instance& vk, VkPhysicalDevice physical, const Allowed& allowed);

  // A logical device with a queue of each family, and with those features turned on.
  [[nodiscard]] VkDevice create_device(const Instance& vk) const;

  VkPhysicalDevice handle;
  Properties properties;
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t heaps = 0;  // a bit for each heap that counts as the device's memory
  uint32_t queue_family = 0;
  std::optional<uint32_t> copy_family;  // another, whose copies can run beside the launches
  int pushed_arguments = 0;             // after them, the push constants hold the address of the rest

  bool pins_lanes = false;
  bool full_subgroups = false;
  bool budget = false;
  bool overflows = false;  // its heaps are only labels, and one may take more than its size
  bool portability = false;
};

}  // namespace hone::gpu::vulkan
