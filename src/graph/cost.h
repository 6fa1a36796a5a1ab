#pragma once

#include <algorithm>

namespace hone {

// The least that some work must do.
struct Cost {
  double bytes = 0;  // read from memory
  double integer_macs = 0;
  double float_macs = 0;

  Cost& operator+=(const Cost& other) {
    return *this = {bytes + other.bytes, integer_macs + other.integer_macs, float_macs + other.float_macs};
  }
};

// The best rates that a device reaches, a second.
struct Limits {
  double bytes = 0;
  double integer_macs = 0;
  double float_macs = 0;
  double bus_bytes = 0;  // from main memory to a GPU

  // The roofline model.
  [[nodiscard]] double least_seconds(const Cost& cost) const {
    return std::max(cost.bytes / bytes, cost.integer_macs / integer_macs + cost.float_macs / float_macs);
  }
};

}  // namespace hone
