#pragma once

#include "graph/matrix.h"

// Matrices that a file does not hold as rows of one of Hone's types, and that are converted as they are read.
namespace hone {

// Every `period`th row, from `first` on.
struct Interleaving {
  int first = 0;
  int period = 1;
};

// Those rows of the transpose of each matrix. The type is one of floats.
Matrix transposed(const Matrix& whole, Interleaving rows);

// Rows [first, first + length) of each of a matrix's equal parts, as a matrix for each.
Matrix by_head(const Matrix& whole, int heads, int first, int length);

// The transpose of each small matrix. A type other than plain floats becomes F16.
Matrix small_transposed(const Matrix& whole);

// One matrix, with the rows of all the parts. They have one type.
Matrix joined_rows(std::vector<Matrix> parts);

// The same for `count` matrices, with one part for each.
Matrix stacked(std::vector<Matrix> parts);

// Row i is row rows[i] of one matrix, and likewise the columns. -1 gives zeros.
Matrix gathered(const Matrix& whole, std::vector<int> rows, std::vector<int> columns);
// 0 to count - 1, and then -1 up to a multiple of `multiple`.
std::vector<int> padded_indices(int count, int multiple = 1);

// An F32 matrix of these rows.
Matrix in_memory(std::string name, std::span<const float> rows, int columns);

// From [count][rows * period][columns / 32] blocks, whose 16 bytes of codes lie apart from their byte of scale.
Matrix joined_mxfp4(Matrix shape, const Location& codes, const Location& scales, Interleaving rows);

// From [rows][columns / 2] bytes of codes, and [rows][columns / 16] of scales.
Matrix joined_nvfp4(Matrix shape, const Location& codes, const Location& scales);

// From E4M3 numbers and their scales: one for each tile of a matrix. Where those do not suit Type::fp8, it is F32.
Matrix scaled_fp8(const Matrix& codes, const Matrix& scales);

}  // namespace hone
