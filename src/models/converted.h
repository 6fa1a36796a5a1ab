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

// Rows [first, first + length) of each matrix.
Matrix rows_of(const Matrix& whole, int first, int length);

// Row i is row rows[i] of one matrix, and likewise the columns. -1 gives zeros.
Matrix gathered(const Matrix& whole, std::vector<int> rows, std::vector<int> columns);
// 0 to count - 1, and then -1 up to a multiple of `multiple`.
std::vector<int> padded_indices(int count, int multiple = 1);

// An F32 matrix of these rows.
Matrix in_memory(std::string name, std::span<const float> rows, int columns);

// From [count][rows * period][columns / 32] blocks, whose 16 bytes of codes lie apart from their byte of scale.
Matrix joined_mxfp4(Matrix shape, const Location& codes, const Location& scales, Interleaving rows);

}  // namespace hone
