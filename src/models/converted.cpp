#include "models/converted.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/memory_file.h"
#include "base/numbers.h"

namespace hone {
namespace {

// In safetensors a byte has two codes in a row; in GGUF's blocks, codes that are half of the run apart.
std::byte* split_pairs(std::span<const char> pairs, std::byte* out) {
  const auto code = [&](size_t n) { return static_cast<std::byte>(pairs[n / 2]) >> (n % 2 * 4); };
  for (size_t n = 0; n < pairs.size(); ++n) *out++ = (code(n) & std::byte{15}) | code(n + pairs.size()) << 4;
  return out;
}

}  // namespace

Matrix transposed(const Matrix& whole, Interleaving rows) {
  if (type_info(whole.type).block > 1 || whole.convert) fail("{} is quantised along the wrong side", whole.name);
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

Matrix by_head(const Matrix& whole, int heads, int first, int length) {
  Matrix parts{fmt::format("{}[{}:{}]", whole.name, first, first + length),
               whole.type,
               length,
               whole.columns,
               heads,
               {whole.pieces.front()}};
  parts.convert = [=](int head, int row, int rows, std::byte* out) {
    whole.read_rows(0, head * (whole.rows / heads) + first + row, rows, out);
  };
  if (!whole.scales.empty()) parts.scales.assign(heads, whole.scales[0]);
  return parts;
}

Matrix small_transposed(const Matrix& whole) {
  Matrix floats{whole.name, Type::f32, whole.columns, whole.rows, whole.count, whole.pieces};
  floats.convert = [whole](int index, int first, int length, std::byte* out) {
    const std::vector<float> all = whole.read_floats(index, 0, whole.rows);
    for (size_t i = 0; i < size_t{1} * length * whole.rows; ++i)
      reinterpret_cast<float*>(out)[i] = all[i % whole.rows * whole.columns + first + i / whole.rows];
  };
  return as_floats(floats, type_info(whole.type).block == 1 ? whole.type : Type::f16);
}

Matrix joined_rows(std::vector<Matrix> parts) {
  Matrix whole = parts.front();
  std::vector<int64_t> ends;
  for (const Matrix& part : parts) ends.push_back((ends.empty() ? 0 : ends.back()) + part.rows);
  whole.rows = static_cast<int>(std::min<int64_t>(ends.back(), INT_MAX));  // which no graph takes
  whole.convert = [ends, parts = std::move(parts)](int /*index*/, int first, int length, std::byte* out) {
    for (int row = first; row < first + length; ++row, out += parts[0].row_bytes()) {
      const auto part = std::ranges::upper_bound(ends, row) - ends.begin();
      parts[part].read_rows(0, static_cast<int>(row - ends[part] + parts[part].rows), 1, out);
    }
  };
  return whole;
}

Matrix stacked(std::vector<Matrix> parts) {
  Matrix all{parts[0].name, parts[0].type, parts[0].rows, parts[0].columns, static_cast<int>(parts.size())};
  for (const Matrix& part : parts) {
    all.pieces.push_back(part.pieces.front());
    if (!parts[0].scales.empty()) all.scales.push_back(part.scale(0));
  }
  if (std::ranges::none_of(parts, [](const Matrix& part) { return static_cast<bool>(part.convert); })) return all;
  all.convert = [parts = std::make_shared<std::vector<Matrix>>(std::move(parts))](int index, int first, int length,
                                                                                  std::byte* out) {
    (*parts)[index].read_rows(0, first, length, out);
  };
  return all;
}

Matrix gathered(const Matrix& whole, std::vector<int> rows, std::vector<int> columns) {
  const bool same_columns = columns == padded_indices(whole.columns);
  if (same_columns && rows == padded_indices(whole.rows)) return whole;
  const Type type = type_info(whole.type).block > 1 && !same_columns ? Type::f32 : whole.type;
  Matrix matrix{
      whole.name, type, static_cast<int>(rows.size()), static_cast<int>(columns.size()), 1, {whole.pieces.front()}};
  // The first columns often stay where they are.
  size_t kept = 0;
  while (kept < columns.size() && std::cmp_equal(columns[kept], kept)) ++kept;
  if (type == whole.type) matrix.scales = whole.scales;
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
      *out++ = static_cast<std::byte>(exponents[block]);
      out = split_pairs(std::span(pairs).subspan(block * kCodeBytes, kCodeBytes), out);
    }
  };
  return shape;
}

Matrix joined_nvfp4(Matrix shape, const Location& codes, const Location& scales) {
  constexpr size_t kGroupBytes = 8;
  constexpr size_t kBlockGroups = 4;
  shape.type = Type::nvfp4;
  shape.pieces = {codes};
  shape.convert = [=, groups = shape.columns / size_t{16}](int /*index*/, int first, int length, std::byte* out) {
    const std::string factors = scales.file->read(scales.offset + first * groups, length * groups);
    const std::string pairs =
        codes.file->read(codes.offset + first * groups * kGroupBytes, length * groups * kGroupBytes);
    for (size_t group = 0; group < factors.size(); ++group) {
      for (size_t g = 0; group % kBlockGroups == 0 && g < kBlockGroups; ++g)
        *out++ = static_cast<std::byte>(factors[group + g]);
      out = split_pairs(std::span(pairs).subspan(group * kGroupBytes, kGroupBytes), out);
    }
  };
  return shape;
}

Matrix scaled_fp8(const Matrix& codes, const Matrix& scales) {
  const int block = type_info(Type::fp8).block;
  // Tiles of 128 may be cut short at the end.
  const auto tile = [&](int size, int tiles) { return ceil_div(size, block) == tiles ? block : ceil_div(size, tiles); };
  const int height = tile(codes.rows, scales.rows);
  const int width = tile(codes.columns, scales.columns);
  Matrix matrix = codes;
  matrix.type = codes.columns % block == 0 && width % block == 0 ? Type::fp8 : Type::f32;
  matrix.convert = [=, type = matrix.type](int index, int first, int length, std::byte* out) {
    const int top = first / height;
    const std::vector<float> factors =
        scales.read_floats(index % scales.count, top, (first + length - 1) / height - top + 1);
    const auto scale = [&](size_t i) {
      return factors[((first + i / codes.columns) / height - top) * scales.columns + i % codes.columns / width];
    };
    if (type == Type::f32) {
      for (size_t i = 0; const float code : codes.read_floats(index, first, length)) {
        reinterpret_cast<float*>(out)[i] = code * scale(i);
        ++i;
      }
      return;
    }
    std::vector<std::byte> stored(length * codes.row_bytes());
    codes.read_rows(index, first, length, stored.data());
    for (size_t i = 0; i < stored.size(); i += block) {
      out = std::ranges::copy(std::bit_cast<std::array<std::byte, sizeof(float)>>(scale(i)),
                              std::copy_n(&stored[i], block, out))
                .out;
    }
  };
  return matrix;
}

}  // namespace hone
