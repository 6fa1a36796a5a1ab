#pragma once

#include <memory>
#include <vector>

#include "device/gpu.h"
#include "graph/state_memory.h"

namespace hone::gpu {

// KV pages or recurrent states on a device. They lie in slabs: one is allocated when the first of its blocks is
// claimed, and freed when the last is released.
class DeviceStateMemory final : public RemoteStateMemory {
 public:
  DeviceStateMemory(Device& device, const Shape& shape);

  // Null for null.
  static Address address(const std::byte* block);

  void claim(size_t index) override;
  void release(size_t first, size_t last) override;
  void zero(std::byte* block) override;

 private:
  // What a block holds in main memory.
  struct Handle {
    Address address = 0;
    Memory* slab = nullptr;
    size_t offset = 0;
  };
  struct Slab {
    std::unique_ptr<Memory> memory;
    std::vector<bool> claimed;
  };

  static const Handle& handle(const std::byte* block) { return *reinterpret_cast<const Handle*>(block); }

  void copy_state(std::byte* to, std::byte* from) override;
  void download(std::byte* block, std::span<std::byte> state) override;
  void upload(std::byte* block, std::span<const std::byte> state) override;

  Device& device_;
  size_t slab_blocks_;
  std::vector<Slab> slabs_;
};

}  // namespace hone::gpu
