#include "backend/gpu/kernels/packing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "backend/gpu/kernels/kernel.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr int kUnit = 32;

size_t second_bytes(const Scheme& scheme) { return scheme.code_bits == 8 ? 16 : (scheme.code_bits & 2) * 4; }
size_t factor_bytes(const Scheme& scheme) { return scheme.has_min && scheme.factor_bits == 0 ? 4 : 2; }

bool has_block_plane(const Scheme& scheme) { return scheme.factor_bits > 0 && !scheme.float_scales; }

uint32_t unit_factors(const Scheme& scheme, const Block& block, size_t unit) {
  if (scheme.factor_bits == 0) return block.d | (scheme.has_min ? uint32_t{block.dmin} << 16 : 0);
  const auto min = [&](size_t group) { return scheme.has_min ? block.mins[group] : 0; };
  if (scheme.group == kUnit) return block.scales[unit] | min(unit) << 8;
  if (scheme.float_scales) return block.scales[2 * unit] | block.scales[2 * unit + 1] << 8;
  const auto both = [&](size_t group) { return block.scales[group] | min(group) << 4; };
  return both(2 * unit) | both(2 * unit + 1) << 8;
}

// A word holds four codes, a byte each, just as the kernels will take them out.
void pack_codes(int bits, const uint8_t* codes, const Planes& planes, size_t index, std::byte* out) {
  std::array<uint32_t, 8> words;
  std::memcpy(words.data(), codes, kUnit);
  if (bits == 8) {
    for (uint32_t& word : words) word ^= 0x80808080;
    std::memcpy(out + 16 * index, &words[0], 16);
    std::memcpy(out + planes.second + 16 * index, &words[4], 16);
    return;
  }
  if ((bits & 4) != 0) {
    std::array<uint32_t, 4> nibbles;
    for (int w = 0; w < 4; ++w) nibbles[w] = (words[w] & 0x0f0f0f0f) | (words[w + 4] & 0x0f0f0f0f) << 4;
    std::memcpy(out + 16 * index, nibbles.data(), 16);
  }
  if ((bits & 2) != 0) {
    std::array<uint32_t, 2> crumbs{};
    for (int w = 0; w < 8; ++w) crumbs[w / 4] |= (words[w] >> (bits & 4) & 0x03030303) << w % 4 * 2;
    std::memcpy(out + planes.second + 8 * index, crumbs.data(), 8);
  }
  if ((bits & 1) != 0) {
    uint32_t single = 0;
    for (int w = 0; w < 8; ++w) single |= (words[w] >> (bits & 6) & 0x01010101) << w;
    std::memcpy(out + planes.single + 4 * index, &single, 4);
  }
}

}  // namespace

Planes planes_of(const Matrix& matrix) {
  const TypeInfo& type = type_info(matrix.type);
  const size_t units = size_t{1} * matrix.rows * matrix.columns / kUnit;
  Planes planes;
  const auto add = [&](size_t bytes) { return planes.bytes = round_up<size_t>(planes.bytes + bytes, 128); };
  if (type.quantised()) {
    planes.second = add(type.scheme.code_bits >= 4 ? 16 * units : 0);
    planes.single = add(second_bytes(type.scheme) * units);
    planes.factors = add((type.scheme.code_bits & 1) * 4 * units);
    planes.blocks = add(factor_bytes(type.scheme) * units / units_of_scale(type));
    add(has_block_plane(type.scheme) ? units / 2 : 0);
  } else {
    if (!can_pack(matrix)) unsupported(fmt::format("a matrix of {} columns", matrix.columns));
    add(matrix.row_bytes() * matrix.rows);
  }
  if (planes.bytes > UINT32_MAX) unsupported("a matrix of more than 4 GiB");
  return planes;
}

void pack(const Matrix& matrix, int expert, std::byte* out) {
  const TypeInfo& type = type_info(matrix.type);
  if (!type.quantised()) return matrix.read_rows(expert, 0, matrix.rows, out);

  const Planes planes = planes_of(matrix);
  const Scheme& scheme = type.scheme;
  const auto step = static_cast<int>(ceil_div(256 * kKiB, matrix.row_bytes()));
  std::vector<std::byte> stored(step * matrix.row_bytes());
  Block block{};
  size_t index = 0;
  for (int row = 0; row < matrix.rows; row += step) {
    const int rows = std::min(step, matrix.rows - row);
    matrix.read_rows(expert, row, rows, stored.data());
    for (size_t at = 0; at < rows * matrix.row_bytes(); at += type.block_bytes) {
      type.decode(&stored[at], block);
      const uint32_t scales = block.d | uint32_t{block.dmin} << 16;
      if (has_block_plane(scheme)) std::memcpy(out + planes.blocks + index / 2, &scales, 4);
      for (int unit = 0; unit < type.block / kUnit; ++unit, ++index) {
        pack_codes(scheme.code_bits, &block.codes[unit * kUnit], planes, index, out);
        const uint32_t factors = unit_factors(scheme, block, unit);
        std::byte* to = out + planes.factors + factor_bytes(scheme) * (index / units_of_scale(type));
        factor_bytes(scheme) == 4 ? std::memcpy(to, &factors, 4) : std::memcpy(to, &factors, 2);
      }
    }
  }
}

ExpertLayout layout_of(const op::Moe& op) {
  const size_t gate = planes_of(op.up).bytes;
  const size_t down = gate + (op.gated() ? planes_of(op.gate).bytes : 0);
  return {0, gate, down, round_up<size_t>(down + planes_of(op.down).bytes, 256)};
}

void pack(const op::Moe& op, int expert, std::byte* out) {
  const ExpertLayout layout = layout_of(op);
  pack(op.up, expert, out + layout.up);
  if (op.gated()) pack(op.gate, expert, out + layout.gate);
  pack(op.down, expert, out + layout.down);
}

void describe_weights(Code& code, const std::string& field, const Matrix& matrix) {
  const TypeInfo& type = type_info(matrix.type);
  const Scheme& scheme = type.scheme;
  const Planes planes = planes_of(matrix);
  const auto set_offset = [&](const char* name, size_t bytes) { code.assign(field + name, fmt::format("{}u", bytes)); };
  code.set(field + ".rows", matrix.rows);
  code.set(field + ".columns", matrix.columns);
  code.set(field + ".bits", type.quantised() ? scheme.code_bits : 8 * type.block_bytes);
  code.set(field + ".bf16", matrix.type == Type::bf16 || scheme.d_is_bf16);
  set_offset(".bytes", planes.bytes);
  if (!type.quantised()) return;
  code.set(field + ".zero", scheme.code_bits == 8 ? 0 : scheme.zero);
  code.set(field + ".group", scheme.group);
  code.set(field + ".has_min", scheme.has_min);
  code.set(field + ".factored", has_block_plane(scheme));
  code.set(field + ".float_scales", scheme.float_scales);
  code.set(field + ".scale_shift", std::countr_zero<unsigned>(units_of_scale(type)));
  code.set(field + ".scale_zero", scheme.scale_zero);
  code.set(field + ".unit", scheme.unit);
  set_offset(".second_at", planes.second);
  set_offset(".single_at", planes.single);
  set_offset(".factors_at", planes.factors);
  set_offset(".blocks_at", planes.blocks);
  if (scheme.levels.empty()) return;
  std::array<uint32_t, 4> levels{};
  std::memcpy(levels.data(), scheme.levels.data(), scheme.levels.size());
  code.set(field + ".tabled", true);
  code.assign(field + ".levels", fmt::format("Words({:#x}u)", fmt::join(levels, "u, ")));
}

}  // namespace hone::gpu
