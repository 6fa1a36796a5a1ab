#include "backend/cpu/kernels/packing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace hone::cpu {
namespace {

// Writes one row's words of `kSteps` steps (see plane_words).
template <int kBits, int kSteps>
void pack_planes(const uint8_t* fields, char* words, size_t word_bytes) {
  std::array<uint32_t, kSteps> steps;
  std::memcpy(steps.data(), fields, sizeof steps);
  int taken = 0;
#pragma GCC unroll 4
  for (const int width : {8, 4, 2, 1}) {
    if ((kBits & width) == 0) continue;
    const uint32_t mask = 0x01010101U * ((1U << width) - 1);
#pragma GCC unroll 8
    for (int first = 0; first < kSteps; first += 8 / width) {
      uint32_t word = 0;
#pragma GCC unroll 8
      for (int i = 0; i < 8 / width; ++i) {
        if (first + i < kSteps) word |= (steps[first + i] >> taken & mask) << (i * width);
      }
      std::memcpy(words + abi::plane_word(kBits, width, first) * word_bytes, &word, sizeof word);
    }
    taken += width;
  }
}

template <int kBits, int kSteps>
void pack_runs(const uint8_t* fields, size_t runs, char* words, size_t word_bytes) {
  for (size_t run = 0; run < runs; ++run) {
    pack_planes<kBits, kSteps>(fields + run * 4 * kSteps, words + run * kBits * word_bytes, word_bytes);
  }
}

using Packer = void(const uint8_t* fields, size_t runs, char* words, size_t word_bytes);

template <int kSteps>
constexpr std::array<Packer*, 9> kPackers{pack_runs<0, kSteps>, pack_runs<1, kSteps>, pack_runs<2, kSteps>,
                                          pack_runs<3, kSteps>, pack_runs<4, kSteps>, pack_runs<5, kSteps>,
                                          pack_runs<6, kSteps>, pack_runs<7, kSteps>, pack_runs<8, kSteps>};

// `shape` is a copy, which the stores cannot alias.
void pack_blocks(const abi::MatmulShape shape, const TypeInfo& type, const std::byte* stored, char* out, size_t row) {
  const int steps = shape.factor_steps();
  Packer* const pack_codes = kPackers<8>[shape.code_bits];
  Packer* const pack_factors = (steps == 1   ? kPackers<1>
                                : steps == 2 ? kPackers<2>
                                : steps == 4 ? kPackers<4>
                                             : kPackers<8>)[shape.factor_bits];
  const size_t d_at = shape.d_at() + 2 * row;
  const size_t dmin_at = shape.dmin_at() + 2 * row;
  const size_t codes_at = shape.codes_at(0) + 4 * row;
  const int block_bytes = shape.block_bytes();
  const int groups = shape.groups();

  Block block{};
  std::array<uint8_t, 32> factors{};
  for (int column = 0; column < shape.columns; column += shape.block, stored += type.block_bytes, out += block_bytes) {
    type.decode(stored, block);
    if (shape.signed_codes && !shape.has_levels) {
      for (uint8_t& code : std::span(block.codes).first(shape.block)) code ^= shape.codes.zero;  // the top bit, or none
    }
    pack_codes(block.codes.data(), shape.block / 32, out + codes_at, shape.word_bytes());
    std::memcpy(factors.data(), block.scales.data(), block.scales.size());
    std::memcpy(factors.data() + groups, block.mins.data(), block.mins.size());
    pack_factors(factors.data(), 1, out + 4 * row, shape.word_bytes());
    if (!shape.float_scales) std::memcpy(out + d_at, &block.d, sizeof block.d);
    if (shape.has_min) std::memcpy(out + dmin_at, &block.dmin, sizeof block.dmin);
  }
}

// One row's block, in the compact form that MatmulShape describes.
void pack_points(const abi::MatmulShape& shape, const Block& block, char* out, size_t row) {
  const auto put = [&](int at, uint32_t word) { std::memcpy(out + at + 4 * row, &word, sizeof word); };
  std::array<uint8_t, 16> scales = block.scales;
  for (uint8_t& scale : scales) scale = (scale & 14) | scale >> 4;
  (shape.groups() == 8 ? pack_planes<4, 2> : pack_planes<4, 4>)(scales.data(), out + 4 * row, shape.word_bytes());
  std::memcpy(out + shape.compact_d_at() + 2 * row, &block.d, sizeof block.d);

  std::array<uint32_t, 32> pairs;
  std::memcpy(pairs.data(), block.points.data(), sizeof pairs);
  for (int pair = 0; pair < shape.grid.pairs(); pair += 2)
    put(shape.low_bytes_at(pair), (pairs[pair] & 0x00ff00ff) | (pairs[pair + 1] & 0x00ff00ff) << 8);
  for (int bit = 8; bit < shape.grid.index_bits; ++bit) {
    for (int first = 0; first < shape.grid.pairs(); first += 16) {
      uint32_t word = 0;
      for (int i = 0; i < 16; ++i) word |= (pairs[first + i] >> bit & 0x00010001) << i;
      put(shape.high_bits_at(bit, first), word);
    }
  }

  // A unit's signs go where the fewest shifts take them to its codes.
  std::array<uint32_t, 64> steps;
  std::memcpy(steps.data(), block.codes.data(), sizeof steps);
  uint32_t shared = 0;
  for (int unit = 0; unit < 8; ++unit) {
    uint32_t signs = 0;
    for (int step = 0; step < 8; ++step) {
      const int place = shape.code_bits == 4 ? step / 2 + step % 2 * 4 : step;
      signs |= (steps[8 * unit + step] >> (shape.code_bits - 1) & 0x01010101) << place;
    }
    shared |= (signs & 0x55) << (unit / 2 * 8 + unit % 2);
    put(shape.signs_at(unit % shape.grid.sign_words), shape.grid.sign_words == 1 ? shared : signs);
  }
}

void pack_compact(const abi::MatmulShape shape, const TypeInfo& type, const std::byte* stored, char* out, size_t row) {
  Block block{};
  for (int index = 0; index < shape.columns / shape.block; ++index) {
    type.decode(stored + size_t{1} * index * type.block_bytes, block);
    pack_points(shape, block, out + size_t{1} * index * shape.stored_block_bytes(), row);
  }
}

// In one plane of a unit, trades each even row's odd steps for the next row's even steps.
void pair_plane(const abi::MatmulShape& shape, int width, char* unit) {
  const uint32_t even_steps = 0x01010101U * (width == 1 ? 0x55 : width == 2 ? 0x33 : width == 4 ? 0x0f : 0xff);
  const int shift = width % 8;
  for (int step = 0; step < 8; step += std::max(2, 8 / width)) {
    const auto word = [&](int of) { return unit + abi::plane_word(shape.code_bits, width, of) * shape.word_bytes(); };
    auto* first = reinterpret_cast<uint32_t*>(word(step + 1));
    auto* second = reinterpret_cast<uint32_t*>(word(step)) + 1;
    for (int row = 0; row < shape.stripe_rows(); row += 2) {
      const uint32_t difference = (first[row] >> shift ^ second[row]) & even_steps;
      first[row] ^= difference << shift;
      second[row] ^= difference;
    }
  }
}

void pair_rows(const abi::MatmulShape& shape, char* stripe) {
  for (char* block = stripe; block < stripe + shape.stripe_bytes(); block += shape.block_bytes()) {
    for (int unit = 0; unit < shape.block / 32; ++unit) {
      for (const int width : {8, 4, 2, 1}) {
        if ((shape.code_bits & width) != 0) pair_plane(shape, width, block + shape.codes_at(unit));
      }
    }
  }
}

void pack_fp8(const abi::MatmulShape shape, const std::byte* stored, char* out, size_t row) {
  const size_t height = shape.stripe_rows();
  for (int column = 0; column < shape.columns; column += shape.block, out += shape.block_bytes()) {
    for (int i = 0; i < shape.block; ++i) out[i * height + row] = static_cast<char>(*stored++);
    std::memcpy(out + shape.block * height + row * sizeof(float), std::exchange(stored, stored + sizeof(float)),
                sizeof(float));
  }
}

template <size_t kBytes>
void pack_floats(const abi::MatmulShape& shape, const std::byte* stored, char* out, size_t row) {
  const size_t stride = shape.block_bytes();
  const size_t blocks = shape.columns / shape.block;
  for (size_t i = 0; i < blocks; ++i) std::memcpy(out + i * stride + row * kBytes, stored + i * kBytes, kBytes);
}

}  // namespace

abi::MatmulShape matmul_shape(Type type, int columns, int lanes, int panels, Packing packing) {
  abi::MatmulShape shape{.lanes = lanes, .panels = panels, .columns = columns};
  const TypeInfo& info = type_info(type);
  if (type == Type::fp8) {
    shape.element = abi::Element::fp8;
    shape.block = info.block;
    return shape;
  }
  if (!info.quantised()) {
    shape.element = type == Type::f32 ? abi::Element::f32 : type == Type::f16 ? abi::Element::f16 : abi::Element::bf16;
    if (type == Type::bf16 && packing.bf16_pairs && columns % 2 == 0) {
      shape.element = abi::Element::bf16_pairs;
      shape.block = 2;
    }
    return shape;
  }

  const Scheme& scheme = info.scheme;
  shape.block = info.block;
  shape.group = scheme.group;
  shape.code_bits = scheme.code_bits;
  shape.codes = {scheme.zero, (1 << scheme.code_bits) - 1};
  shape.factor_bits = scheme.factor_bits;
  shape.scale_zero = scheme.scale_zero;
  shape.has_min = scheme.has_min;
  shape.d_is_bf16 = scheme.d_is_bf16;
  shape.float_scales = scheme.float_scales;
  shape.unit = scheme.unit;
  if (packing.compact && scheme.grid.width != 0)
    shape.grid = {scheme.grid.width, scheme.grid.index_bits, scheme.grid.shared_sign ? 1 : 8};
  if (!scheme.levels.empty()) {
    const auto [lowest, highest] = std::ranges::minmax(scheme.levels);
    shape.has_levels = true;
    shape.codes = highest - lowest < 128 ? abi::CodeRange{-lowest, highest - lowest} : abi::CodeRange{128, 255};
    for (size_t i = 0; i < scheme.levels.size(); ++i) shape.levels[i] = scheme.levels[i] + shape.codes.zero;
  }
  return shape;
}

std::vector<uint16_t> grid_table(const Grid& grid) {
  std::vector<uint16_t> table(grid.width != 0 ? size_t{1} << grid.index_bits : 0);
  for (size_t point = 0; point < table.size(); ++point) {
    for (int i = 0; i < grid.width; ++i)
      table[point] |= grid.points[point * grid.width + i] << (std::array{0, 8, 4, 12}[i % 4] + i / 4 * 2);
  }
  return table;
}

void pack_stripe(const abi::MatmulShape& shape, Type type, const std::byte* rows, int row_count, char* stripe) {
  const TypeInfo& info = type_info(type);
  for (int row = 0; row < row_count; ++row, rows += info.bytes(shape.columns)) {
    if (info.quantised()) {
      (shape.grid.width != 0 ? pack_compact : pack_blocks)(shape, info, rows, stripe, row);
    } else if (type == Type::fp8) {
      pack_fp8(shape, rows, stripe, row);
    } else {
      (info.bytes(shape.block) == 4 ? pack_floats<4> : pack_floats<2>)(shape, rows, stripe, row);
    }
  }
  if (shape.paired) pair_rows(shape, stripe);
}

}  // namespace hone::cpu
