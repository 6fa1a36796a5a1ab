#pragma once

#include "device/vulkan/context.h"

namespace hone::gpu::vulkan {

// Hands out the device's memory, and knows how much is left.
class Heaps {
 public:
  explicit Heaps(const Context& context) : context_(context) {}

  [[nodiscard]] size_t free_bytes() const;

 private:
  friend class Buffer;

  using PerHeap = std::array<size_t, VK_MAX_MEMORY_HEAPS>;

  // The bytes that are left of each heap, within the driver's budget.
  [[nodiscard]] PerHeap room() const;
  // The memory types that would do, best first.
  [[nodiscard]] std::vector<uint32_t> choose_types(const VkMemoryRequirements& needs, Place place) const;

  const Context& context_;
  std::array<std::atomic<size_t>, VK_MAX_MEMORY_HEAPS> taken_{};
};

// One allocation, which kernels reach by its address.
class Buffer final : public Memory {
 public:
  Buffer(Heaps& heaps, size_t bytes, Place place);
  ~Buffer() override { heaps_.taken_[type_.heapIndex] -= counted_; }

  [[nodiscard]] VkBuffer handle() const { return buffer_.get(); }
  // Where `address` lies in that buffer.
  [[nodiscard]] size_t start() const { return start_; }

 private:
  Heaps& heaps_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  VkMemoryType type_{};
  size_t start_ = 0;
  size_t counted_ = 0;
};

}  // namespace hone::gpu::vulkan
