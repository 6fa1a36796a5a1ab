#include "models/converted.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace hone {

Matrix transposed(const Matrix& whole, Interleaving rows) {
  if (type_info(whole.type).quantised()) fail("{} is quantised along the wrong side", whole.name);
  Matrix matrix{whole.name, whole.type, whole.columns / rows.period, whole.rows, whole.count, whole.pieces};
  if (rows.period > 1) matrix.name += fmt::format("[{}::{}]", rows.first, rows.period);
  matrix.convert = [whole, rows](int index, int first, int length, std::byte* out) {
    const size_t size = type_info(whole.type).bytes(1);
    const size_t stride = size * rows.period;
    const Location start = whole.locate(index);
    std::vector<std::byte> column(length * stride);
    for (size_t c = 0; std::cmp_less(c, whole.rows); ++c) {
      start.file->read(start.offset + c * whole.row_bytes() + first * stride, column);
      for (size_t r = 0; std::cmp_less(r, length); ++r) {
        std::copy_n(&column[r * stride + rows.first * size], size, out + (r * whole.rows + c) * size);
      }
    }
  };
  return matrix;
}

Matrix joined_mxfp4(Matrix shape, const Location& codes, const Location& scales, Interleaving rows) {
  constexpr size_t kCodeBytes = 16;
  shape.type = Type::mxfp4;
  shape.pieces = {codes};
  shape.convert = [=, height = size_t{1} * shape.rows, blocks = shape.columns / size_t{32}](
                      int index, int first, int length, std::byte* out) {
    const size_t stride = blocks * rows.period;
    const size_t skipped = (index * height + first) * stride;
    const std::string exponents = scales.file->read(scales.offset + skipped, length * stride);
    const std::string pairs = codes.file->read(codes.offset + skipped * kCodeBytes, length * stride * kCodeBytes);
    for (size_t i = 0; i < length * blocks; ++i) {
      const size_t block = i / blocks * stride + rows.first * blocks + i % blocks;
      // Here a byte has two codes in a row; in GGUF's blocks, codes 16 apart.
      const auto code = [&](size_t n) {
        return static_cast<std::byte>(pairs[block * kCodeBytes + n / 2]) >> (n % 2 * 4);
      };
      *out++ = static_cast<std::byte>(exponents[block]);
      for (size_t n = 0; n < kCodeBytes; ++n) *out++ = (code(n) & std::byte{15}) | code(n + kCodeBytes) << 4;
    }
  };
  return shape;
}

}  // namespace hone
