#include "graph/matrix.h"

#include <algorithm>

#include "base/half.h"

namespace hone {

Location Matrix::locate(int index) const {
  const size_t piece_bytes = bytes() / pieces.size();
  const size_t from = index * bytes_each();
  const Location& piece = pieces[from / piece_bytes];
  return {piece.file, piece.offset + from % piece_bytes};
}

void Matrix::read_rows(int index, int first, int length, std::byte* out) const {
  if (convert) return convert(index, first, length, out);
  const size_t piece_bytes = bytes() / pieces.size();
  size_t from = (static_cast<size_t>(index) * rows + first) * row_bytes();
  for (size_t left = length * row_bytes(); left > 0;) {
    const Location& piece = pieces[from / piece_bytes];
    const size_t skipped = from % piece_bytes;
    const size_t taken = std::min(left, piece_bytes - skipped);
    piece.file->read(piece.offset + skipped, {out, taken});
    out += taken;
    from += taken;
    left -= taken;
  }
}

std::vector<float> Matrix::read_floats(int index, int first, int length) const {
  std::vector<std::byte> stored(length * row_bytes());
  read_rows(index, first, length, stored.data());
  std::vector<float> floats(static_cast<size_t>(length) * columns);
  dequantize(type, stored.data(), floats);
  if (!scales.empty()) std::ranges::for_each(floats, [&](float& weight) { weight *= scales[index]; });
  return floats;
}

Matrix as_floats(const Matrix& matrix, Type type) {
  Matrix floats{matrix.name, type, matrix.rows, matrix.columns, matrix.count, matrix.pieces};
  floats.convert = [matrix, type](int index, int first, int length, std::byte* out) {
    const std::vector<float> weights = matrix.read_floats(index, first, length);
    if (type == Type::f32) return void(std::ranges::copy(std::as_bytes(std::span(weights)), out));
    std::ranges::transform(weights, reinterpret_cast<uint16_t*>(out), type == Type::f16 ? to_f16 : to_bf16);
  };
  return floats;
}

}  // namespace hone
