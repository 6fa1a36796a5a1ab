#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace hone {

// Tensor element types, with GGUF's numbers.
enum class Type : uint8_t {
  // clang-format off
  f32 = 0, f16 = 1, q4_0 = 2, q4_1 = 3, q5_0 = 6, q5_1 = 7, q8_0 = 8, q2_k = 10, q3_k = 11, q4_k = 12, q5_k = 13,
  q6_k = 14, iq2_xxs = 16, iq2_xs = 17, iq3_xxs = 18, iq1_s = 19, iq4_nl = 20, iq3_s = 21, iq2_s = 22, iq4_xs = 23,
  u8 = 24, iq1_m = 29, bf16 = 30, tq1_0 = 34, tq2_0 = 35, mxfp4 = 39, nvfp4 = 40, q1_0 = 41, q2_0 = 42, e4m3 = 43,
  fp8 = 255,  // Hone's own: 128 E4M3 weights, and then the float that scales them
  // clang-format on
};

// The IQ1, IQ2 and IQ3 types take their codes from a grid: a point gives a few codes, and each gets a sign above it.
struct Grid {
  int width = 0;                    // codes in a point: 4 or 8. 0 for a type without a grid
  int index_bits = 0;               // of a point
  bool shared_sign = false;         // by a point's codes
  const uint8_t* points = nullptr;  // [point][width]
};

// Every quantised type is one way to store blocks of this form. Weight i, in group g = i / group, is
//
//   unit * d * (scales[g] - scale_zero) * level(codes[i])  -  dmin * mins[g]
//
// where level(c) is levels[c] if the type has a table, else c - zero. Without factors, every scale and min
// is 1. Kernels know this form alone, so a new type costs only its decoder.
struct Scheme {
  int group = 32;  // 16 or 32
  int code_bits = 0;
  int zero = 0;
  std::span<const int8_t> levels;  // empty, or at most 16
  int factor_bits = 0;             // of each scale and min, or 0
  int scale_zero = 0;
  bool has_min = false;
  bool d_is_bf16 = false;  // else d and dmin are f16
  float unit = 1;          // a power of two
  Grid grid;
  bool float_scales = false;  // they are E4M3 numbers, and there is no d
};

struct Block {
  alignas(16) std::array<uint8_t, 256> codes;
  std::array<uint8_t, 16> scales;
  std::array<uint8_t, 16> mins;
  uint16_t d;
  uint16_t dmin;
  std::array<uint16_t, 64> points;  // of a grid, which gave the codes
};

struct TypeInfo {
  Type type;
  std::string_view name;  // as GGUF tools print it: "Q4_K"
  int block;              // weights: 1 for plain floats, else from 32 to 256
  int block_bytes;
  Scheme scheme;
  void (*decode)(const std::byte* stored, Block& out);  // null for the float types

  [[nodiscard]] bool quantised() const { return scheme.code_bits > 0; }
  [[nodiscard]] size_t bytes(size_t weights) const { return weights / block * block_bytes; }
};

const TypeInfo& type_info(Type type);
// Those that kernels take. Two are only ever in files: Type::u8 is bytes that a model's family makes sense of, and
// Type::e4m3 is FP8 whose scales lie elsewhere.
std::span<const TypeInfo> all_types();

// `out.size()` is a whole number of blocks.
void dequantize(Type type, const std::byte* stored, std::span<float> out);

}  // namespace hone
