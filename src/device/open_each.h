#pragma once

#include <exception>
#include <functional>

#include "base/log.h"
#include "device/gpu.h"
#include "hone/error.h"

namespace hone::gpu {

// Those of an API's devices that open, with a warning for each of the others. If none does, it throws the first's
// error.
inline std::vector<std::shared_ptr<Device>> open_each(size_t count,
                                                      const std::function<std::shared_ptr<Device>(int index)>& open) {
  std::vector<std::shared_ptr<Device>> devices;
  std::vector<std::string> refusals;
  std::exception_ptr first;
  for (size_t index = 0; index < count; ++index) {
    try {
      devices.push_back(open(static_cast<int>(index)));
    } catch (const Error& error) {
      refusals.emplace_back(error.what());
      if (!first) first = std::current_exception();
    }
  }
  if (devices.empty() && first) std::rethrow_exception(first);
  for (const std::string& refusal : refusals) logger().warn("{}", refusal);
  return devices;
}

}  // namespace hone::gpu
