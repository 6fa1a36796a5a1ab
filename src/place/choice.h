#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "device/gpu.h"

namespace hone {

// What EngineOptions::device asks for.
struct DeviceChoice {
  struct Gpu {
    gpu::Api api{};
    std::optional<int> index;     // unset: any of that API's
    std::optional<size_t> bytes;  // the most of its memory to use
  };

  bool automatic = false;
  bool names_cpu = false;
  std::vector<Gpu> gpus;  // none, unless it is automatic, means the CPU alone
};

// Throws an Error that says what it expected.
DeviceChoice parse_devices(std::string_view text);

// Such as "cuda".
std::string_view word_for(gpu::Api api);

}  // namespace hone
