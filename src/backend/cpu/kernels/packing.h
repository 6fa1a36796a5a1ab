#pragma once

#include <cstddef>

#include "backend/cpu/source/abi.h"
#include "format/types.h"

namespace hone::cpu {

abi::MatmulShape matmul_shape(Type type, int columns, int lanes, int panels);

// Repacks rows of a model file, at most a stripe's worth, into the kernel's interleaved layout. It is lossless.
// `stripe` starts as all zeros.
void pack_stripe(const abi::MatmulShape& shape, Type type, const std::byte* rows, int row_count, char* stripe);

}  // namespace hone::cpu
