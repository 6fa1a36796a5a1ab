#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"

#define HONE_VULKAN_FUNCTIONS(X)                     \
  X(AllocateCommandBuffers)                          \
  X(AllocateMemory)                                  \
  X(BeginCommandBuffer)                              \
  X(BindBufferMemory)                                \
  X(CmdBindPipeline)                                 \
  X(CmdCopyBuffer)                                   \
  X(CmdDispatch)                                     \
  X(CmdFillBuffer)                                   \
  X(CmdPipelineBarrier)                              \
  X(CmdPushConstants)                                \
  X(CreateBuffer)                                    \
  X(CreateCommandPool)                               \
  X(CreateComputePipelines)                          \
  X(CreateDevice)                                    \
  X(CreateFence)                                     \
  X(CreatePipelineCache)                             \
  X(CreatePipelineLayout)                            \
  X(CreateShaderModule)                              \
  X(DestroyBuffer)                                   \
  X(DestroyCommandPool)                              \
  X(DestroyDevice)                                   \
  X(DestroyFence)                                    \
  X(DestroyInstance)                                 \
  X(DestroyPipeline)                                 \
  X(DestroyPipelineCache)                            \
  X(DestroyPipelineLayout)                           \
  X(DestroyShaderModule)                             \
  X(EndCommandBuffer)                                \
  X(EnumerateDeviceExtensionProperties)              \
  X(EnumeratePhysicalDevices)                        \
  X(FreeMemory)                                      \
  X(GetBufferDeviceAddress)                          \
  X(GetBufferMemoryRequirements)                     \
  X(GetDeviceQueue)                                  \
  X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(GetPhysicalDeviceFeatures2)                      \
  X(GetPhysicalDeviceMemoryProperties2)              \
  X(GetPhysicalDeviceProperties)                     \
  X(GetPhysicalDeviceProperties2)                    \
  X(GetPhysicalDeviceQueueFamilyProperties)          \
  X(GetPipelineCacheData)                            \
  X(MapMemory)                                       \
  X(QueueSubmit)                                     \
  X(QueueWaitIdle)                                   \
  X(ResetFences)                                     \
  X(WaitForFences)

namespace hone::gpu::vulkan {

// The system's loader, opened at run time. Its functions are named without their prefix: `vk.CreateBuffer`.
struct Instance {
  Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  VkInstance handle = VK_NULL_HANDLE;
#define HONE_DECLARE(name) PFN_vk##name name = nullptr;
  HONE_VULKAN_FUNCTIONS(HONE_DECLARE)
#undef HONE_DECLARE

  // What Vulkan does not tell of unified memory, and the system does.
  SystemMemory (*system_memory)() = hone::system_memory;
  size_t (*dedicated_video_memory)(uint32_t vendor, uint32_t device) = hone::dedicated_video_memory;
};

// What an error means, with its remedy.
std::string cause(VkResult result);
// Throws unless the call succeeded. `action` completes "Vulkan cannot".
void check(VkResult result, std::string_view action);

// Calls one of the functions that give a count, and then that many items.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(Item blank, Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count != 0) function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

inline bool lists(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& extension) { return extension.extensionName == name; });
}

// Puts `link` into the chain of structures that follows `head`.
void chain(auto& head, auto& link) {
  link.pNext = const_cast<decltype(link.pNext)>(head.pNext);
  head.pNext = &link;
}

}  // namespace hone::gpu::vulkan
