#include "device/vulkan/buffer.h"

#include "base/fail.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "device/out_of_memory.h"

namespace hone::gpu::vulkan {
namespace {

constexpr Address kAlignment = 256;

// The memory types that would do, best first.
std::vector<uint32_t> choose_types(const Adapter& adapter, uint32_t possible, Place place, bool mapped) {
  constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkMemoryPropertyFlags kOrdinary =
      kMapped | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  std::vector<uint32_t> types;
  for (uint32_t index = 0; index < adapter.memory.memoryTypeCount; ++index) {
    const auto& [flags, heap] = adapter.memory.memoryTypes[index];
    const bool reachable = mapped ? (flags & kMapped) == kMapped : adapter.heaps >> heap & 1;
    if ((possible >> index & 1) && reachable && (flags & ~kOrdinary) == 0) types.push_back(index);
  }
  const VkMemoryPropertyFlags liked =
      place == Place::host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  std::ranges::stable_partition(
      types, [&](uint32_t index) { return adapter.memory.memoryTypes[index].propertyFlags & liked; });
  return types;
}

}  // namespace

size_t Heaps::free_bytes() const {
  context_.require_alive();
  const Adapter& adapter = context_.adapter;
  size_t free = adapter.properties.memory - std::min<size_t>(adapter.properties.memory, taken_);
  if (adapter.budget) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
    context_.vk.GetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
    size_t left = 0;
    for (uint32_t heap = 0; heap < adapter.memory.memoryHeapCount; ++heap) {
      if (adapter.heaps >> heap & 1) {
        left += budget.heapBudget[heap] - std::min(budget.heapBudget[heap], budget.heapUsage[heap]);
      }
    }
    free = std::min(free, left);
  }
  return adapter.properties.unified ? std::min(free, system_memory().available) : free;
}

Buffer::Buffer(Heaps& heaps, size_t bytes, Place place) : heaps_(heaps) {
  const Context& context = heaps.context_;
  const Instance& vk = context.vk;
  const Properties& device = context.adapter.properties;
  // Drivers would sooner spill into the system's memory, and crawl, than refuse.
  if (const size_t free = place == Place::device ? heaps.free_bytes() : bytes; bytes > free) {
    throw OutOfMemory(fmt::format("{} is out of memory: {} are needed and {} free; close other programs that use it",
                                  device.name, format_bytes(bytes), format_bytes(free)));
  }

  const std::string action = fmt::format("allocate {} on {}", format_bytes(bytes), device.name);
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = bytes + kAlignment,
                                .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                         VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  buffer_ = context.make<VkBuffer>(vk.CreateBuffer, vk.DestroyBuffer, info, action);
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(context.device(), handle(), &needs);

  const bool mapped = place == Place::host || device.unified;
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : choose_types(context.adapter, needs.memoryTypeBits, place, mapped)) {
    const VkPhysicalDeviceMemoryProperties& all = context.adapter.memory;
    if (needs.size > all.memoryHeaps[all.memoryTypes[type].heapIndex].size) continue;
    const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type};
    result = vk.AllocateMemory(context.device(), &request, nullptr, &memory);
    if (result == VK_SUCCESS) break;
  }
  check(result, action);
  memory_ = context.own(memory, vk.FreeMemory);
  check(vk.BindBufferMemory(context.device(), handle(), memory, 0), action);

  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = handle()};
  const Address first = vk.GetBufferDeviceAddress(context.device(), &query);
  address = round_up(first, kAlignment);
  start_ = address - first;
  size = bytes;
  if (mapped) {
    void* data = nullptr;
    check(vk.MapMemory(context.device(), memory, 0, VK_WHOLE_SIZE, 0, &data), action);
    host = static_cast<std::byte*>(data) + start_;
  }
  if (place == Place::device || device.unified) counted_ = needs.size;
  heaps.taken_ += counted_;
}

}  // namespace hone::gpu::vulkan
