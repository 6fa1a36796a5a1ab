#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "format/tensor.h"

namespace hone {

// `count` matrices of [rows][columns], still on the disk. Their rows, end to end, are cut into pieces of
// equal length that may lie anywhere, which expresses stacked experts and parts of fused tensors.
struct Matrix {
  std::string name;
  Type type = Type::f32;
  int rows = 0;
  int columns = 0;
  int count = 1;
  std::vector<Location> pieces;
  // Takes the place of `read_rows` where the file does not hold rows of `type`. The pieces then only name that file.
  std::function<void(int index, int first, int length, std::byte* out)> convert;
  std::vector<float> scales;  // [count], or empty: multiplies a whole matrix, as NVFP4 needs

  [[nodiscard]] float scale(int index) const { return scales.empty() ? 1 : scales[index]; }

  [[nodiscard]] size_t row_bytes() const { return type_info(type).bytes(columns); }
  [[nodiscard]] size_t bytes_each() const { return row_bytes() * rows; }
  [[nodiscard]] size_t bytes() const { return bytes_each() * count; }
  // Where matrix `index` starts. An expert's rows all follow.
  [[nodiscard]] Location locate(int index) const;

  // Reads stored rows [first, first + length) of matrix `index`.
  void read_rows(int index, int first, int length, std::byte* out) const;
  // The same rows, dequantised and scaled.
  [[nodiscard]] std::vector<float> read_floats(int index, int first, int length) const;
};

// The same weights as F32, F16 or BF16.
Matrix as_floats(const Matrix& matrix, Type type);

}  // namespace hone
