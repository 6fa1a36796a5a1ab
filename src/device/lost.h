#pragma once

#include "hone/error.h"

namespace hone::gpu {

// A device has failed or hung, and all that it held is gone. It may work again if it is closed and opened anew.
class Lost : public Error {
 public:
  using Error::Error;
};

}  // namespace hone::gpu
