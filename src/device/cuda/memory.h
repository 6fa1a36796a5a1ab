#pragma once

#include "base/memory.h"
#include "device/cuda/context.h"
#include "device/gpu.h"

namespace hone::gpu::cuda {

class CudaMemory final : public Memory {
 public:
  CudaMemory(const Context& context, size_t bytes, Place place);

 private:
  void pin(const Context& context);
  void pin_huge_pages(const Context& context);
  void allocate(const Context& context);
  void map(const Context& context);

  Reservation pages_;
  Cleanup cleanup_;
};

}  // namespace hone::gpu::cuda
