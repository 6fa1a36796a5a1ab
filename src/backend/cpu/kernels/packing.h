#pragma once

#include <cstddef>

#include "backend/cpu/source/abi.h"
#include "format/types.h"

namespace hone::cpu {

abi::MatmulShape matmul_shape(Type type, int columns, int lanes, int panels);

// Packs at most a stripe of stored rows into `stripe`, which is all zeros. Loses nothing.
void pack_stripe(const abi::MatmulShape& shape, Type type, const std::byte* rows, int row_count, char* stripe);

}  // namespace hone::cpu
