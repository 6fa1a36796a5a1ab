#include "device/vulkan/buffer.h"

#include "base/fail.h"
#include "base/memory.h"
#include "base/numbers.h"

namespace hone::gpu::vulkan {
namespace {

constexpr Address kAlignment = 256;
constexpr size_t kSparePinned = 256 * kMiB;  // of a heap, which pinned weights leave for staging buffers
constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

bool has_all(const VkMemoryType& type, VkMemoryPropertyFlags flags) { return (type.propertyFlags & flags) == flags; }

size_t left_of(size_t whole, size_t used) { return whole - std::min(whole, used); }

}  // namespace

Heaps::PerHeap Heaps::room() const {
  const Adapter& adapter = context_.adapter;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
  if (adapter.budget) context_.vk.GetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  PerHeap room{};
  for (uint32_t heap = 0; heap < adapter.memory.memoryHeapCount; ++heap) {
    room[heap] = left_of(adapter.memory.memoryHeaps[heap].size, taken_[heap]);
    if (adapter.budget) room[heap] = std::min(room[heap], left_of(budget.heapBudget[heap], budget.heapUsage[heap]));
  }
  return room;
}

size_t Heaps::free_bytes() const {
  context_.require_alive();
  const Properties& device = context_.adapter.properties;
  const PerHeap left = room();
  size_t free = 0;
  for (size_t heap = 0; heap < left.size(); ++heap) free += context_.adapter.heaps >> heap & 1 ? left[heap] : 0;
  if (!device.unified) return free;
  // Drivers fill the carve-out first. The rest of their budget is the system's, which may have less to spare.
  return std::min(free, left_of(device.dedicated, device.memory - free) + context_.vk.system_memory().available);
}

// Under RADV a full local heap still comes before the others, since it may be smaller than the carve-out, and nothing
// else reaches the rest of that.
std::vector<uint32_t> Heaps::choose_types(const VkMemoryRequirements& needs, Place place) const {
  const Adapter& adapter = context_.adapter;
  const VkPhysicalDeviceMemoryProperties& memory = adapter.memory;
  const PerHeap left = room();
  std::vector<uint32_t> types;
  for (uint32_t index = 0; index < memory.memoryTypeCount; ++index) {
    const VkMemoryType& type = memory.memoryTypes[index];
    const bool reachable = place == Place::device ? adapter.heaps >> type.heapIndex & 1
                           : place == Place::host
                               ? has_all(type, kMappable)
                               : has_all(type, kCached) && needs.size + kSparePinned <= left[type.heapIndex];
    const bool ordinary = (type.propertyFlags & ~(kLocal | kCached)) == 0;
    const bool large_enough = needs.size <= memory.memoryHeaps[type.heapIndex].size;
    if ((needs.memoryTypeBits >> index & 1) && reachable && ordinary && large_enough) types.push_back(index);
  }
  std::ranges::stable_sort(types, std::greater(), [&](uint32_t index) {
    const VkMemoryType& type = memory.memoryTypes[index];
    const bool has_room = needs.size <= left[type.heapIndex];
    const bool liked = has_all(type, place == Place::device ? kLocal : kCached);
    return std::array{has_room || (liked && adapter.overflows), liked, has_room, has_all(type, kCached)};
  });
  return types;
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
  const std::array families{context.adapter.queue_family, context.adapter.copy_family.value_or(0)};
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes + kAlignment,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
      .sharingMode = context.adapter.copy_family ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
      .queueFamilyIndexCount = 2,
      .pQueueFamilyIndices = families.data()};
  buffer_ = context.make<VkBuffer>(vk.CreateBuffer, vk.DestroyBuffer, info, action);
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(context.device(), handle(), &needs);

  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t index : heaps.choose_types(needs, place)) {
    type_ = context.adapter.memory.memoryTypes[index];
    const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, index};
    result = vk.AllocateMemory(context.device(), &request, nullptr, &memory);
    if (result == VK_SUCCESS || result == VK_ERROR_DEVICE_LOST) break;
  }
  context.check(result, action);
  memory_ = context.own(memory, vk.FreeMemory);
  context.check(vk.BindBufferMemory(context.device(), handle(), memory, 0), action);

  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = handle()};
  const Address first = vk.GetBufferDeviceAddress(context.device(), &query);
  address = round_up(first, kAlignment);
  start_ = address - first;
  size = bytes;
  // The host would crawl through uncached memory, such as a carve-out.
  if (place != Place::device || (device.unified && has_all(type_, kCached))) {
    void* data = nullptr;
    context.check(vk.MapMemory(context.device(), memory, 0, VK_WHOLE_SIZE, 0, &data), action);
    host = static_cast<std::byte*>(data) + start_;
  }
  counted_ = needs.size;
  heaps.taken_[type_.heapIndex] += counted_;
}

}  // namespace hone::gpu::vulkan
