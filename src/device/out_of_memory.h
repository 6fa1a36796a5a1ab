#pragma once

#include "hone/error.h"

namespace hone::gpu {

// A device has no room for what was asked of it. Nothing is wrong with it or its kernels.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace hone::gpu
