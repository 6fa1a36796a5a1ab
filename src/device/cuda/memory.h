#pragma once

#include "device/cuda/context.h"
#include "device/gpu.h"

namespace hone::gpu::cuda {

class CudaMemory final : public Memory {
 public:
  CudaMemory(const Context& context, size_t bytes, Place place);

 private:
  void pin(const Context& context);
  void allocate(const Context& context);
  void map(const Context& context);

  Cleanup cleanup_;
};

}  // namespace hone::gpu::cuda
