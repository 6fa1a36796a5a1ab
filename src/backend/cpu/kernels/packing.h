#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/source/abi.h"
#include "format/types.h"

namespace hone::cpu {

// How a type is kept, where there are two ways. Each is ignored for the other types.
struct Packing {
  bool compact = false;     // the points of a grid, and not their codes
  bool bf16_pairs = false;  // for a dot product with activations that are rounded to bf16
};

abi::MatmulShape matmul_shape(Type type, int columns, int lanes, int panels, Packing packing = {});

// For MatmulArguments::grid.
std::vector<uint16_t> grid_table(const Grid& grid);

// Repacks rows of a model file, at most a stripe's worth, into the kernel's interleaved layout. It is lossless.
// `stripe` starts as all zeros.
void pack_stripe(const abi::MatmulShape& shape, Type type, const std::byte* rows, int row_count, char* stripe);

}  // namespace hone::cpu
