#include "format/types.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.h"
#include "base/half.h"
#include "format/grids.h"

namespace hone {
namespace {

static_assert(std::endian::native == std::endian::little);

// Takes the fields of a stored block, in order.
class Fields {
 public:
  explicit Fields(const std::byte* stored) : next_(reinterpret_cast<const uint8_t*>(stored)) {}

  const uint8_t* bytes(size_t count) { return (next_ += count) - count; }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, bytes(sizeof value), sizeof value);
    return value;
  }

  // `Count` values of `Bits` bits. Each run of `Run` bytes holds `Run` values in its lowest bits, the next `Run`
  // above those, and so on. With a `Shift` they are the high bits of what `out` already holds.
  template <int Count, int Bits, int Run, int Shift = 0>
  void unpack(uint8_t* __restrict out) {
    for (int run = 0; run < Count * Bits / 8 / Run; ++run) {
      const auto in = take<std::array<uint8_t, Run>>();
#pragma GCC unroll 8
      for (int low = 0; low < 8; low += Bits, out += Run) {
#pragma GCC unroll 4  // short of the whole loop, which GCC would unroll before it could vectorise it
        for (int i = 0; i < Run; ++i) {
          const uint8_t value = in[i] >> low & ((1 << Bits) - 1);
          out[i] = Shift == 0 ? value : out[i] | value << Shift;
        }
      }
    }
  }

  // Passes over a field that is needed only after a later one.
  Fields defer(size_t count) { return Fields(reinterpret_cast<const std::byte*>(bytes(count))); }

 private:
  const uint8_t* next_;
};

// Sets `flag`, one bit, in each of `Count` codes whose bit in `bits` is set.
template <size_t Count>
void set_flags(unsigned bits, uint8_t flag, uint8_t* codes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint64_t own_bit = (bits & 255) * kOnes & 0x8040201008040201;  // byte i keeps bit i
  uint64_t word = 0;
  std::memcpy(&word, codes, Count);
  word |= ((own_bit + 0x7f * kOnes) >> 7 & kOnes) * flag;
  std::memcpy(codes, &word, Count);
}

template <int Count>
void bias_signed(Fields& in, uint8_t* out) {
  const auto values = in.take<std::array<uint8_t, Count>>();
  for (int i = 0; i < Count; ++i) out[i] = values[i] ^ 0x80;
}

// Blocks of 32.

template <int Bits, bool HasMin>
void decode_small(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  if constexpr (HasMin) out.dmin = in.take<uint16_t>() ^ 0x8000;  // the stored offset is added
  constexpr int kHighBytes = 4 * (Bits - 4);
  const uint8_t* high = in.bytes(kHighBytes);
  in.unpack<32, 4, 16>(out.codes.data());
  for (int i = 0; i < kHighBytes; ++i) set_flags<8>(high[i], 16, &out.codes[8 * i]);
}

void decode_q8_0(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  bias_signed<32>(in, out.codes.data());
}

// The scale is 2^(exponent - 127), halved because the levels are doubled. The two smallest are subnormal.
void decode_mxfp4(Fields in, Block& out) {
  const int exponent = in.take<uint8_t>();
  out.d = exponent < 2 ? 0x20 << exponent : (exponent - 1) << 7;
  in.unpack<32, 4, 16>(out.codes.data());
}

// Blocks of 64 to 256 with one scale.

void decode_q1_0(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  std::fill_n(out.codes.begin(), 128, 0);
  for (int i = 0; i < 128; i += 8) set_flags<8>(in.take<uint8_t>(), 1, &out.codes[i]);
}

// Its levels are -1 to 2. Negated, they are those of any two bits whose top one is the zero.
void negate_levels(int count, Block& out) {
  out.d ^= 0x8000;
  for (int i = 0; i < count; ++i) out.codes[i] ^= 3;
}

void decode_q2_0(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  in.unpack<64, 2, 1>(out.codes.data());
  negate_levels(64, out);
}

void decode_tq2_0(Fields in, Block& out) {
  in.unpack<256, 2, 32>(out.codes.data());
  out.d = in.take<uint16_t>();
  negate_levels(256, out);
}

// A byte is a fraction of 256, whose digits in base 3 are the codes.
void decode_tq1_0(Fields in, Block& out) {
  uint8_t* code = out.codes.data();
  for (const auto [run, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    const uint8_t* fractions = in.bytes(run);
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < run; ++i) *code++ = static_cast<uint8_t>(fractions[i] * power) * 3 >> 8;
    }
  }
  out.d = in.take<uint16_t>();
  negate_levels(256, out);
}

// A scale has no sign, and its NaN counts as 0.
void decode_nvfp4(Fields in, Block& out) {
  for (int g = 0; const uint8_t scale : in.take<std::array<uint8_t, 4>>())
    out.scales[g++] = scale == 0x7f ? 0 : scale & 0x7f;
  in.unpack<64, 4, 8>(out.codes.data());
}

// Blocks of 256 that store each code.

void decode_q2_k(Fields in, Block& out) {
  const auto factors = in.take<std::array<uint8_t, 16>>();
  for (int g = 0; g < 16; ++g) {
    out.scales[g] = factors[g] & 15;
    out.mins[g] = factors[g] >> 4;
  }
  in.unpack<256, 2, 32>(out.codes.data());
  out.d = in.take<uint16_t>();
  out.dmin = in.take<uint16_t>();
}

void decode_q3_k(Fields in, Block& out) {
  Fields high = in.defer(32);
  in.unpack<256, 2, 32>(out.codes.data());
  high.unpack<256, 1, 32, 2>(out.codes.data());
  in.unpack<16, 4, 8>(out.scales.data());
  in.unpack<16, 2, 4, 4>(out.scales.data());
  out.d = in.take<uint16_t>();
}

template <int Bits>
void decode_q4_or_q5_k(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  out.dmin = in.take<uint16_t>();

  // Four groups to a word. The last four share the third word, and borrow the top two bits of the others' bytes.
  const auto [scales, mins, shared] = in.take<std::array<uint32_t, 3>>();
  const auto join = [](uint32_t first, uint32_t nibbles, uint8_t* factors) {
    const std::array<uint32_t, 2> words{first & 0x3f3f3f3f, (nibbles & 0x0f0f0f0f) | (first >> 2 & 0x30303030)};
    std::memcpy(factors, words.data(), sizeof words);
  };
  join(scales, shared, out.scales.data());
  join(mins, shared >> 4, out.mins.data());

  Fields high = in.defer(Bits == 5 ? 32 : 0);
  in.unpack<256, 4, 32>(out.codes.data());
  if constexpr (Bits == 5) high.unpack<256, 1, 32, 4>(out.codes.data());
}

void decode_q6_k(Fields in, Block& out) {
  in.unpack<256, 4, 64>(out.codes.data());
  in.unpack<256, 2, 32, 4>(out.codes.data());
  bias_signed<16>(in, out.scales.data());
  out.d = in.take<uint16_t>();
}

void decode_iq4_xs(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  Fields high = in.defer(2);
  in.unpack<8, 4, 1>(out.scales.data());
  high.unpack<8, 2, 1, 4>(out.scales.data());
  in.unpack<256, 4, 16>(out.codes.data());
}

// Blocks of 256 that store points of a grid. A code is a point's digit, with a sign above it.

template <size_t Width, size_t Points>
void place(const std::array<std::array<uint8_t, Width>, Points>& grid, unsigned point, unsigned signs, int index,
           Block& out) {
  uint8_t* codes = &out.codes[Width * index];
  out.points[index] = point;
  std::ranges::copy(grid[point], codes);
  set_flags<Width>(signs, Width == 8 ? 4 : 8, codes);  // digits are ternary in points of 8, octal in points of 4
}

// Seven signs are stored; the eighth makes the number of negatives even.
unsigned complete_signs(unsigned stored) { return (stored & 127) | (std::popcount(stored & 127) & 1) << 7; }

uint8_t odd(unsigned stored) { return 2 * stored + 1; }

template <int Groups>
void unpack_odd_scales(Fields& in, Block& out) {
  in.unpack<Groups, 4, 1>(out.scales.data());
  for (int g = 0; g < Groups; ++g) out.scales[g] = odd(out.scales[g]);
}

void decode_iq2_xxs(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  for (int g = 0; g < 8; ++g) {
    const uint8_t* points = in.bytes(4);
    const auto word = in.take<uint32_t>();
    out.scales[g] = odd(word >> 28);
    for (int p = 0; p < 4; ++p) {
      place(grids::kIq2Xxs, points[p], complete_signs(word >> 7 * p), 4 * g + p, out);
    }
  }
}

void decode_iq2_xs(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  for (int p = 0; p < 32; ++p) {
    const auto word = in.take<uint16_t>();
    place(grids::kIq2Xs, word & 511, complete_signs(word >> 9), p, out);
  }
  unpack_odd_scales<16>(in, out);
}

void decode_iq2_s(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  const uint8_t* low = in.bytes(32);
  const uint8_t* signs = in.bytes(32);
  std::array<uint8_t, 32> high;
  in.unpack<32, 2, 1>(high.data());
  for (int p = 0; p < 32; ++p) place(grids::kIq2S, low[p] | high[p] << 8, signs[p], p, out);
  unpack_odd_scales<16>(in, out);
}

void decode_iq3_xxs(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  const uint8_t* points = in.bytes(64);
  for (int g = 0; g < 8; ++g) {
    const auto word = in.take<uint32_t>();
    out.scales[g] = odd(word >> 28);
    for (int p = 0; p < 8; ++p) {
      const unsigned signs = complete_signs(word >> 7 * (p / 2)) >> 4 * (p % 2);
      place(grids::kIq3Xxs, points[8 * g + p], signs, 8 * g + p, out);
    }
  }
}

void decode_iq3_s(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  const uint8_t* low = in.bytes(64);
  std::array<uint8_t, 64> high;
  std::array<uint8_t, 64> signs;
  in.unpack<64, 1, 1>(high.data());
  in.unpack<64, 4, 1>(signs.data());
  for (int p = 0; p < 64; ++p) place(grids::kIq3S, low[p] | high[p] << 8, signs[p], p, out);
  unpack_odd_scales<8>(in, out);
}

// In both IQ1 types the sign is that of an offset, which a point's eight weights share.
void decode_iq1_s(Fields in, Block& out) {
  out.d = in.take<uint16_t>();
  const uint8_t* low = in.bytes(32);
  for (int g = 0; g < 8; ++g) {
    const unsigned word = in.take<uint16_t>();
    out.scales[g] = odd(word >> 12 & 7);
    for (int p = 0; p < 4; ++p) {
      place(grids::kIq1, low[4 * g + p] | (word >> 3 * p & 7) << 8, (word >> 15) * 255, 4 * g + p, out);
    }
  }
}

void decode_iq1_m(Fields in, Block& out) {
  const uint8_t* low = in.bytes(32);
  std::array<uint8_t, 32> high;
  in.unpack<32, 4, 1>(high.data());
  for (int p = 0; p < 32; ++p) place(grids::kIq1, low[p] | (high[p] & 7) << 8, (high[p] >> 3) * 255, p, out);
  out.d = 0;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const unsigned word = in.take<uint16_t>();  // four scales, then four bits of d
    for (int g = 0; g < 4; ++g) out.scales[4 * quarter + g] = odd(word >> 3 * g & 7);
    out.d |= word >> 12 << 4 * quarter;
  }
}

constexpr int8_t kSignLevels[] = {-1, 1};
constexpr int8_t kIq1Levels[] = {-7, 1, 9, 0, -9, -1, 7, 0};  // in eighths: -1, 0 and 1, with an offset of ±1/8
constexpr int8_t kIq2Levels[] = {8, 25, 43, 0, -8, -25, -43, 0};
constexpr int8_t kIq3XxsLevels[] = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
constexpr int8_t kIq3SLevels[] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
constexpr int8_t kIq4Levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr int8_t kFp4Levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};  // E2M1, doubled

template <size_t Width, size_t Points>
constexpr Grid grid_of(const std::array<std::array<uint8_t, Width>, Points>& grid, bool shared_sign = false) {
  return {Width, std::countr_zero(Points), shared_sign, grid[0].data()};
}

template <void (*Decode)(Fields, Block&)>
void decoder(const std::byte* stored, Block& out) {
  Decode(Fields(stored), out);
}

// clang-format off
constexpr TypeInfo kTypes[] = {
    {Type::f32, "F32", 1, 4},
    {Type::f16, "F16", 1, 2},
    {Type::bf16, "BF16", 1, 2},
    {Type::fp8, "FP8", 128, 132},
    {Type::q4_0, "Q4_0", 32, 18, {.code_bits = 4, .zero = 8}, decoder<decode_small<4, false>>},
    {Type::q4_1, "Q4_1", 32, 20, {.code_bits = 4, .has_min = true}, decoder<decode_small<4, true>>},
    {Type::q5_0, "Q5_0", 32, 22, {.code_bits = 5, .zero = 16}, decoder<decode_small<5, false>>},
    {Type::q5_1, "Q5_1", 32, 24, {.code_bits = 5, .has_min = true}, decoder<decode_small<5, true>>},
    {Type::q8_0, "Q8_0", 32, 34, {.code_bits = 8, .zero = 128}, decoder<decode_q8_0>},
    {Type::iq4_nl, "IQ4_NL", 32, 18, {.code_bits = 4, .levels = kIq4Levels}, decoder<decode_small<4, false>>},
    {Type::mxfp4, "MXFP4", 32, 17, {.code_bits = 4, .levels = kFp4Levels, .d_is_bf16 = true}, decoder<decode_mxfp4>},
    {Type::nvfp4, "NVFP4", 64, 36,
     {.group = 16, .code_bits = 4, .levels = kFp4Levels, .factor_bits = 8, .unit = 0.5F, .float_scales = true},
     decoder<decode_nvfp4>},
    {Type::q1_0, "Q1_0", 128, 18, {.code_bits = 1, .levels = kSignLevels}, decoder<decode_q1_0>},
    {Type::q2_0, "Q2_0", 64, 18, {.code_bits = 2, .zero = 2}, decoder<decode_q2_0>},
    {Type::tq1_0, "TQ1_0", 256, 54, {.code_bits = 2, .zero = 2}, decoder<decode_tq1_0>},
    {Type::tq2_0, "TQ2_0", 256, 66, {.code_bits = 2, .zero = 2}, decoder<decode_tq2_0>},
    {Type::q2_k, "Q2_K", 256, 84,
     {.group = 16, .code_bits = 2, .factor_bits = 4, .has_min = true}, decoder<decode_q2_k>},
    {Type::q3_k, "Q3_K", 256, 110,
     {.group = 16, .code_bits = 3, .zero = 4, .factor_bits = 6, .scale_zero = 32}, decoder<decode_q3_k>},
    {Type::q4_k, "Q4_K", 256, 144,
     {.code_bits = 4, .factor_bits = 6, .has_min = true}, decoder<decode_q4_or_q5_k<4>>},
    {Type::q5_k, "Q5_K", 256, 176,
     {.code_bits = 5, .factor_bits = 6, .has_min = true}, decoder<decode_q4_or_q5_k<5>>},
    {Type::q6_k, "Q6_K", 256, 210,
     {.group = 16, .code_bits = 6, .zero = 32, .factor_bits = 8, .scale_zero = 128}, decoder<decode_q6_k>},
    {Type::iq1_s, "IQ1_S", 256, 50,
     {.code_bits = 3, .levels = kIq1Levels, .factor_bits = 4, .unit = 0.125F,
      .grid = grid_of(grids::kIq1, /*shared_sign=*/true)}, decoder<decode_iq1_s>},
    {Type::iq1_m, "IQ1_M", 256, 56,
     {.group = 16, .code_bits = 3, .levels = kIq1Levels, .factor_bits = 4, .unit = 0.125F,
      .grid = grid_of(grids::kIq1, /*shared_sign=*/true)}, decoder<decode_iq1_m>},
    {Type::iq2_xxs, "IQ2_XXS", 256, 66,
     {.code_bits = 3, .levels = kIq2Levels, .factor_bits = 5, .unit = 0.125F,
      .grid = grid_of(grids::kIq2Xxs)}, decoder<decode_iq2_xxs>},
    {Type::iq2_xs, "IQ2_XS", 256, 74,
     {.group = 16, .code_bits = 3, .levels = kIq2Levels, .factor_bits = 5, .unit = 0.125F,
      .grid = grid_of(grids::kIq2Xs)}, decoder<decode_iq2_xs>},
    {Type::iq2_s, "IQ2_S", 256, 82,
     {.group = 16, .code_bits = 3, .levels = kIq2Levels, .factor_bits = 5, .unit = 0.125F,
      .grid = grid_of(grids::kIq2S)}, decoder<decode_iq2_s>},
    {Type::iq3_xxs, "IQ3_XXS", 256, 98,
     {.code_bits = 4, .levels = kIq3XxsLevels, .factor_bits = 5, .unit = 0.25F,
      .grid = grid_of(grids::kIq3Xxs)}, decoder<decode_iq3_xxs>},
    {Type::iq3_s, "IQ3_S", 256, 110,
     {.code_bits = 4, .levels = kIq3SLevels, .factor_bits = 5,
      .grid = grid_of(grids::kIq3S)}, decoder<decode_iq3_s>},
    {Type::iq4_xs, "IQ4_XS", 256, 136,
     {.code_bits = 4, .levels = kIq4Levels, .factor_bits = 6, .scale_zero = 32}, decoder<decode_iq4_xs>},
};
// clang-format on

// Its bits are those of a half that is 256 times smaller.
float from_e4m3(uint8_t bits) { return from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256; }

void expand(const Scheme& scheme, const Block& block, std::span<float> out) {
  const float d = scheme.unit * (scheme.d_is_bf16 ? from_bf16(block.d) : from_f16(block.d));
  const float dmin = scheme.has_min ? from_f16(block.dmin) : 0;
  const bool factors = scheme.factor_bits > 0;
  for (size_t g = 0; g < out.size() / scheme.group; ++g) {
    const float scale = scheme.float_scales ? scheme.unit * from_e4m3(block.scales[g])
                        : factors           ? d * static_cast<float>(block.scales[g] - scheme.scale_zero)
                                            : d;
    const float min = factors && scheme.has_min ? dmin * static_cast<float>(block.mins[g]) : dmin;
    for (size_t i = g * scheme.group; i < (g + 1) * scheme.group; ++i) {
      const int level = scheme.levels.empty() ? block.codes[i] - scheme.zero : scheme.levels[block.codes[i]];
      out[i] = scale * static_cast<float>(level) - min;
    }
  }
}

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& type_info(Type type) {
  static constexpr TypeInfo kBytes{Type::u8, "U8", 1, 1};
  static constexpr TypeInfo kE4m3{Type::e4m3, "F8_E4M3", 1, 1};
  if (type == Type::u8 || type == Type::e4m3) return type == Type::u8 ? kBytes : kE4m3;
  const TypeInfo* found = std::ranges::find(kTypes, type, &TypeInfo::type);
  if (found == std::end(kTypes)) fail("there is no tensor type {}", static_cast<int>(type));
  return *found;
}

void dequantize(Type type, const std::byte* stored, std::span<float> out) {
  const TypeInfo& info = type_info(type);
  Fields in(stored);
  if (type == Type::f32) {
    for (float& value : out) value = in.take<float>();
  } else if (type == Type::f16) {
    for (float& value : out) value = from_f16(in.take<uint16_t>());
  } else if (type == Type::bf16) {
    for (float& value : out) value = from_bf16(in.take<uint16_t>());
  } else if (type == Type::e4m3) {
    for (float& value : out) value = from_e4m3(in.take<uint8_t>());
  } else if (type == Type::fp8) {
    for (size_t done = 0; done < out.size(); done += info.block) {
      const uint8_t* codes = in.bytes(info.block);
      const auto scale = in.take<float>();
      for (int i = 0; i < info.block; ++i) out[done + i] = from_e4m3(codes[i]) * scale;
    }
  } else {
    Block block{};
    for (size_t done = 0; done < out.size(); done += info.block) {
      info.decode(stored + info.bytes(done), block);
      expand(info.scheme, block, out.subspan(done, info.block));
    }
  }
}

}  // namespace hone
