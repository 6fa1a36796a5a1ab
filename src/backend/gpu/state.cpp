#include "backend/gpu/state.h"

#include <algorithm>
#include <new>

#include "base/numbers.h"

namespace hone::gpu {
namespace {

// Drivers hand out memory 2 MiB at a time, and Vulkan may allow only 4,096 allocations.
constexpr size_t kSlabBytes = 32 * kMiB;

}  // namespace

DeviceStateMemory::DeviceStateMemory(Device& device, const Shape& shape)
    : RemoteStateMemory(shape, 64),
      device_(device),
      slab_blocks_(std::max<size_t>(1, kSlabBytes / std::max<size_t>(shape.state_bytes, 64))) {}

Address DeviceStateMemory::address(const std::byte* block) { return block != nullptr ? handle(block).address : 0; }

void DeviceStateMemory::claim(size_t index) {
  slabs_.resize(std::max(slabs_.size(), index / slab_blocks_ + 1));
  Slab& slab = slabs_[index / slab_blocks_];
  if (!slab.memory) {
    const size_t blocks = std::min(slab_blocks_, shape().blocks - index / slab_blocks_ * slab_blocks_);
    slab = {device_.allocate(std::max<size_t>(blocks * shape().state_bytes, 64), Place::device),
            std::vector<bool>(blocks)};
  }
  slab.claimed[index % slab_blocks_] = true;
  const size_t offset = index % slab_blocks_ * shape().state_bytes;
  new (block(index)) Handle{slab.memory->address + offset, slab.memory.get(), offset};
}

void DeviceStateMemory::release(size_t first, size_t last) {
  StateMemory::release(first, last);
  for (size_t s = first / slab_blocks_; s < std::min(slabs_.size(), ceil_div(last, slab_blocks_)); ++s) {
    std::vector<bool>& claimed = slabs_[s].claimed;
    for (size_t i = 0; i < claimed.size(); ++i) {
      if (s * slab_blocks_ + i >= first && s * slab_blocks_ + i < last) claimed[i] = false;
    }
    if (std::find(claimed.begin(), claimed.end(), true) == claimed.end()) slabs_[s] = {};
  }
}

void DeviceStateMemory::zero(std::byte* block) {
  if (shape().state_bytes > 0) device_.zero(*handle(block).slab, handle(block).offset, shape().state_bytes);
}

void DeviceStateMemory::copy_state(std::byte* to, std::byte* from) {
  device_.copy(*handle(to).slab, handle(to).offset, *handle(from).slab, handle(from).offset, shape().state_bytes);
}

void DeviceStateMemory::download(std::byte* block, std::span<std::byte> state) {
  device_.download(*handle(block).slab, handle(block).offset, state);
}

void DeviceStateMemory::upload(std::byte* block, std::span<const std::byte> state) {
  device_.upload(*handle(block).slab, handle(block).offset, state);
}

}  // namespace hone::gpu
