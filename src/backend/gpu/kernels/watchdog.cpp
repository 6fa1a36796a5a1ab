#include "backend/gpu/kernels/watchdog.h"

#include <algorithm>
#include <cmath>

namespace hone::gpu {

double load_of(const Cost& cost, const Properties& device) {
  if (std::isinf(device.submission_flops)) return 0;
  // A small GPU gets less. Each multiprocessor does 200 GFLOP/s at its peak or more, and kernels may reach a tenth.
  const double unit_flops = device.tile > 0 ? 8e9 : 2e9;
  // Such a GPU reads 25 GB/s, so a byte takes about as long as this many operations.
  constexpr double kByteFlops = 8;
  const double flops = std::max(2 * (cost.integer_macs + cost.float_macs), kByteFlops * cost.bytes);
  return flops / std::min(device.submission_flops, unit_flops * device.units);
}

}  // namespace hone::gpu
