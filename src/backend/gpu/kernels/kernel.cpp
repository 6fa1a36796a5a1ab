#include "backend/gpu/kernels/kernel.h"

#include <algorithm>

#include <cmath>
#include "base/fail.h"
#include "base/hash.h"

namespace hone::gpu {

void unsupported(std::string_view what) { fail("the GPU kernels cannot compute {}", what); }

std::string Kernel::name() const {
  return fmt::format("{} #{:.8}", description(),
                     digest(default_code().text(device()) + std::string(name_of(target_.workload))).hex());
}

Code Kernel::ranged_code(std::string file, int threads) const {
  Code code(std::move(file), threads);
  if (target_.workload != Workload::one) code.allow_ranges();
  return code;
}

bool Kernel::fits(const Settings& settings) const {
  if (!allows(settings)) return false;
  const Code made = code(settings);
  return made.threads <= device().most_threads && made.threads >= device().lanes &&
         made.shared_bytes <= device().shared_bytes;
}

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
