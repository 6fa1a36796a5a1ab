#pragma once

#include <cstddef>

#include "backend/gpu/kernels/code.h"
#include "graph/graph.h"

namespace hone::gpu {

// Floats stay as they are. A quantised matrix is cut into units of 32 weights, row after row, and stored as planes with
// an entry for each unit, so that neighbouring lanes read neighbouring bytes:
//
//   first    16 bytes: the codes' low nibbles, weight i beside weight i + 16; or 16 codes of eight bits, signed
//   second   8 bytes: two further bits of each code; or the other 16 codes of eight bits
//   single   4 bytes: one further bit
//   factors  2 bytes of scales and mins; or d, and dmin, of a block that has none
//   blocks   4 bytes for every eight units: d and dmin of a block of 256
struct Planes {
  size_t second = 0;
  size_t single = 0;
  size_t factors = 0;
  size_t blocks = 0;
  size_t bytes = 0;  // of one expert
};

// The units that share an entry of `factors`.
inline int units_of_scale(const TypeInfo& type) { return type.scheme.factor_bits == 0 ? type.block / 32 : 1; }

// Rows of floats must be whole 16 bytes.
inline bool can_pack(const Matrix& matrix) {
  return type_info(matrix.type).quantised() || matrix.row_bytes() % 16 == 0;
}

Planes planes_of(const Matrix& matrix);

// Reads one expert's matrix, and writes `planes_of(matrix).bytes`.
void pack(const Matrix& matrix, int expert, std::byte* out);

// Where an expert's three matrices lie within its place in the expert cache.
struct ExpertLayout {
  size_t up = 0;
  size_t gate = 0;
  size_t down = 0;
  size_t bytes = 0;
};

ExpertLayout layout_of(const op::Moe& op);
void pack(const op::Moe& op, int expert, std::byte* out);

// Sets the fields of a source/weights.h `Weights`.
void describe_weights(Code& code, const std::string& field, const Matrix& matrix);

}  // namespace hone::gpu
