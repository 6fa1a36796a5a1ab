#pragma once

#include "device/gpu.h"
#include "tune/tunable.h"

namespace hone::gpu {

// Windows and amdgpu reset a GPU whose submission runs for 2 s, and macOS ends one that holds up the screen.
// The load of some work is the fraction of one submission that it takes. A load of 1 lasts a few tenths of a second
// at worst. It is 0 on a device without a watchdog.
double load_of(const Cost& cost, const Properties& device);

}  // namespace hone::gpu
