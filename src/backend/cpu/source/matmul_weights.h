// Unpacks a stripe of quantised weights for a tile. See MatmulShape.
#pragma once

#include "dot.h"

namespace hone::simd {

// Reads fields out of their planes (see plane_words), a step after another. kLow bits come from wider planes.
// Each field ends up in a byte, kLift bits above its bottom.
template <int kBits, int kWordBytes, int kLift = 0, int kLow = 0>
class Unpacker {
 public:
  HONE_INLINE Ints next(const char* words, int step) {
    const int used = step * kWidth % 8;
    if (used == 0) word_ = as<Fields>(load_in_order(words + plane_word(kBits, kWidth, step) * kWordBytes));
    const Fields fields = (used >= kPlace ? word_ >> Shifted(used - kPlace) : word_ << Shifted(kPlace - used)) & kMask;
    return as<Ints>(fields) | narrower_.next(words, step);
  }

 private:
  static constexpr int kWidth = 1 << (31 - __builtin_clz(kBits - kLow));
  static constexpr int kPlace = kLift + kLow;
  static constexpr auto kMask = static_cast<Shifted>(0x01010101U * (((1U << kWidth) - 1) << kPlace));
  using Fields = Vector<Shifted, sizeof(Words) / sizeof(Shifted)>;

  Fields word_;
  Unpacker<kBits, kWordBytes, kLift, kLow + kWidth> narrower_;
};

template <int kBits, int kWordBytes, int kLift>
class Unpacker<kBits, kWordBytes, kLift, kBits> {
 public:
  HONE_INLINE Ints next(const char* /*words*/, int /*step*/) { return 0; }
};

// Steps in one Dot. Unseeded sums may be cut in two, if that lets them stay in 16 bits.
template <MatmulShape S>
constexpr int kDotSteps = S.has_min && !kHasByteDot && S.code_bits == 5 ? 4 : S.group / 4;
template <MatmulShape S>
using DotOf = Dot<S.codes, kDotSteps<S>>;

// What comes before a block's codes, unpacked.
template <MatmulShape S>
struct Header {
  Ints scales[S.groups()][S.panels];               // or the bits of floats
  Ints min_pairs[(S.groups() + 1) / 2][S.panels];  // in 16-bit halves, ordered as InputBlock::sums
  Floats d[S.panels];
  Floats dmin[S.panels];

  Header() = default;

  // Adds a group's sum to a block's total, which with float scales has the bits of a float.
  [[nodiscard]] HONE_INLINE Ints add(Ints total, Ints sum, int group, int p) const {
    using Sum = DotOf<S>;
    if constexpr (S.factor_bits > 0 && !S.float_scales) return total + Sum::times(sum, scales[group][p]);
    sum = Sum::times(sum, Sum::factor(1));
    if constexpr (!S.float_scales) return total + sum;
    return as<Ints>(fma(convert<Floats>(sum), as<Floats>(scales[group][p]), as<Floats>(total)));
  }

  HONE_INLINE explicit Header(const char* block) {
    Unpacker<S.factor_bits, S.word_bytes()> unpackers[S.panels];
    FOR_UNROLLED (int step = 0; step < S.factor_steps(); ++step) {
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
        const auto four = as<Words>(unpackers[p].next(block + p * sizeof(Ints), step));
        FOR_UNROLLED (int i = 0; i < 4; ++i) {
          const int index = 4 * step + i;
          if constexpr (S.float_scales) {
            scales[index][p] = as<Ints>(from_e4m3(four >> 8 * i & 0xff));
          } else if (index < S.groups()) {
            scales[index][p] = DotOf<S>::factor(as<Ints>(four >> 8 * i & 0xff) - S.scale_zero);
          } else if (i < 2) {
            min_pairs[(4 * step - S.groups()) / 2 + i][p] = as<Ints>(four >> 8 * i & 0x00ff00ff);
          }
        }
      }
    }
    FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
      d[p] = S.unit;
      if constexpr (!S.float_scales) d[p] *= (S.d_is_bf16 ? load_bf16 : load_f16)(block + S.d_at() + p * kLanes * 2);
      if constexpr (S.has_min) dmin[p] = load_f16(block + S.dmin_at() + p * kLanes * 2);
    }
  }
};

// Gives one panel's codes of a unit of 32 columns as bytes, a step after another.
template <MatmulShape S>
class CodeReader {
 public:
  HONE_INLINE Ints next(const char* block, int unit, int p, int step) {
    const Ints codes = unpacker_.next(block + S.codes_at(unit) + p * sizeof(Ints), step);
    if constexpr (S.has_levels) return look_up(S.levels, codes);
    return codes;
  }

 private:
  Unpacker<S.code_bits, S.word_bytes()> unpacker_;
};

// A stripe as its tiles read it. What is staged is unpacked once for them all, and the rest by each.
template <MatmulShape S, Staging kStaging>
class StripeReader {
 public:
  HONE_INLINE void open(const char* packed) { packed_ = packed; }

  [[nodiscard]] const char* packed() const { return packed_; }
  HONE_INLINE Header<S> header(int b) const { return Header<S>(packed_ + b * S.block_bytes()); }
  HONE_INLINE Ints codes(CodeReader<S>& reader, int b, int unit, int p, int step) const {
    return reader.next(packed_ + b * S.block_bytes(), unit, p, step);
  }

 private:
  const char* packed_;
};

template <MatmulShape S, Staging kStaging>
  requires(kStaging != Staging::none)
class StripeReader<S, kStaging> {
 public:
  [[gnu::noinline]] void open(const char* packed) {
    packed_ = packed;
    FOR_ROLLED (Block& block : blocks_) {
      block.header = Header<S>(packed);
      FOR_ROLLED (int unit = 0; unit < kStagedUnits; ++unit) {
        CodeReader<S> readers[S.panels];
        FOR_UNROLLED (int step = 0; step < 8; ++step) {
          FOR_UNROLLED (int p = 0; p < S.panels; ++p)
            block.codes[unit][step][p] = readers[p].next(packed, unit, p, step);
        }
      }
      packed += S.block_bytes();
    }
  }

  HONE_INLINE const Header<S>& header(int b) const { return blocks_[b].header; }
  HONE_INLINE Ints codes(CodeReader<S>& reader, int b, int unit, int p, int step) const {
    if constexpr (kStaging == Staging::all) return blocks_[b].codes[unit][step][p];
    return reader.next(packed_ + b * S.block_bytes(), unit, p, step);
  }

 private:
  static constexpr int kStagedUnits = kStaging == Staging::all ? S.block / 32 : 0;
  struct Block {
    Header<S> header;
    Ints codes[kStagedUnits][8][S.panels];  // [unit][step]
  };

  const char* packed_;
  Block blocks_[S.columns / S.block];
};

}  // namespace hone::simd
