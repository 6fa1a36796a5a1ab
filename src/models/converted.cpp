#include "models/converted.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/memory_file.h"
#include "base/numbers.h"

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

Matrix rows_of(const Matrix& whole, int first, int length) {
  Matrix part{fmt::format("{}[{}:{}]", whole.name, first, first + length),
              whole.type,
              length,
              whole.columns,
              whole.count,
              {whole.pieces.front()}};
  part.convert = [whole, first](int index, int row, int rows, std::byte* out) {
    whole.read_rows(index, first + row, rows, out);
  };
  return part;
}

Matrix gathered(const Matrix& whole, std::vector<int> rows, std::vector<int> columns) {
  const bool same_columns = columns == padded_indices(whole.columns);
  if (same_columns && rows == padded_indices(whole.rows)) return whole;
  const Type type = type_info(whole.type).quantised() && !same_columns ? Type::f32 : whole.type;
  Matrix matrix{
      whole.name, type, static_cast<int>(rows.size()), static_cast<int>(columns.size()), 1, {whole.pieces.front()}};
  // The first columns often stay where they are.
  size_t kept = 0;
  while (kept < columns.size() && std::cmp_equal(columns[kept], kept)) ++kept;
  matrix.convert = [=, rows = std::move(rows), columns = std::move(columns)](int /*index*/, int first, int length,
                                                                             std::byte* out) {
    const TypeInfo& info = type_info(type);
    std::vector<float> stored(ceil_div(info.bytes(whole.columns), sizeof(float)));
    for (const int row : std::span(rows).subspan(first, length)) {
      std::byte* to = std::exchange(out, out + info.bytes(columns.size()));
      std::fill(to, out, std::byte{});
      if (row < 0) continue;
      if (type != whole.type) stored = whole.read_floats(0, row, 1);
      auto* from = reinterpret_cast<std::byte*>(stored.data());
      if (type == whole.type) whole.read_rows(0, row, 1, from);
      std::copy_n(from, info.bytes(kept), to);
      for (size_t i = kept; i < columns.size() && columns[i] >= 0; ++i)
        std::copy_n(from + info.bytes(columns[i]), info.bytes(1), to + info.bytes(i));
    }
  };
  return matrix;
}

std::vector<int> padded_indices(int count, int multiple) {
  std::vector<int> indices(round_up(count, multiple), -1);
  std::iota(indices.begin(), indices.begin() + count, 0);
  return indices;
}

Matrix in_memory(std::string name, std::span<const float> rows, int columns) {
  const auto file =
      std::make_shared<MemoryFile>(std::string(reinterpret_cast<const char*>(rows.data()), rows.size_bytes()));
  return {std::move(name), Type::f32, static_cast<int>(rows.size() / columns), columns, 1, {{file}}};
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
