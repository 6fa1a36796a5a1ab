#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/plan.h"
#include "base/thread_pool.h"

namespace hone::gpu {

// Constants on a device, packed as the kernels read them.
class Weights {
 public:
  // Only makes room for them.
  Weights(Device& device, std::span<const Constant> constants);
  void load(Device& device, std::span<const Constant> constants, ThreadPool& pool);

  [[nodiscard]] Address address(size_t constant) const {
    return places_[constant].memory->address + places_[constant].offset;
  }

 private:
  struct Spot {
    Memory* memory = nullptr;
    size_t offset = 0;
  };

  std::vector<std::unique_ptr<Memory>> memory_;
  std::vector<Spot> places_;
};

}  // namespace hone::gpu
