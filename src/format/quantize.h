#pragma once

#include <cstddef>
#include <span>

#include "format/types.h"

namespace hone {

// The inverse of `dequantize`, for Q4_K, Q5_K, Q6_K, Q5_0, Q5_1 and Q8_0. `weights` is a whole number of blocks, and
// finite. It searches for the scales that leave the least squared error.
void quantize(Type type, std::span<const float> weights, std::byte* stored);

}  // namespace hone
