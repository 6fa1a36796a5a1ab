#pragma once

#include <cstddef>
#include <cstdint>

namespace hone {

// The bytes that the GPU with these PCI ids has to itself, or 0 if the system does not say. For an integrated GPU, that
// is the firmware's carve-out, which system_memory() leaves out.
size_t dedicated_video_memory(uint32_t vendor, uint32_t device);

}  // namespace hone
