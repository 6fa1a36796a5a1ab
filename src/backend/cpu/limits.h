#pragma once

#include "backend/cpu/kernel_cache.h"
#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {

// Takes about a quarter of a second.
Limits measure_limits(KernelCache& cache, Workbench& bench);

}  // namespace hone::cpu
