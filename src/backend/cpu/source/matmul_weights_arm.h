// The two forms in which Arm's tile reads a block of weights. Both give the same results.
//
// A vector of sums is four rows of one token or, if the weights are paired, two rows of two tokens: rows {0, 0, 2, 2}
// or {1, 1, 3, 3} of a panel, against tokens {0, 1, 0, 1}. What belongs to a row comes spread over those lanes.
#pragma once

#include "matmul_tile.h"

namespace hone::simd {

#ifdef __aarch64__

// The even or the odd lanes of `a` and `b`, interleaved.
template <class T>
HONE_INLINE T transposed(T a, T b, int odd) {
  return odd != 0 ? __builtin_shufflevector(a, b, 1, 5, 3, 7) : __builtin_shufflevector(a, b, 0, 4, 2, 6);
}

// A small integer added to the bits of this float changes it by that many kFloatSteps, so a sum that starts from
// it becomes a float by a subtraction. Converting costs twice as much.
constexpr float kFloatStart = 24;
constexpr float kFloatStep = 0x1p-19F;

// Unpacks as it goes.
template <MatmulShape S>
class PackedBlock {
 public:
  static constexpr bool kStaged = false;
  static constexpr int kSide = S.paired ? 2 : 1;  // tokens in a vector of sums, and such vectors for a panel
  static constexpr int kVectors = S.panels * kSide;
  static constexpr int kUnits = S.block / 32;  // a unit is 32 columns
  // A signed code goes to the top of its byte, where it needs no sign extension.
  static constexpr int kLift = S.codes.zero != 0 && !S.has_levels ? 8 - S.code_bits : 0;

  HONE_INLINE PackedBlock(const char* stripe, int index) : block_(stripe + Size{index} * S.block_bytes()) {
    FOR_UNROLLED (int p = 0; p < S.panels; ++p) {
      Unpacker<S.factor_bits, S.word_bytes()> unpacker;
      FOR_UNROLLED (int step = 0; step < S.factor_steps(); ++step) {
        factors_[step][p] = unpacker.next(block_ + p * sizeof(Ints), step);
      }
    }
  }

  // Signed bytes. A unit's steps must be asked for in order.
  class Codes {
   public:
    HONE_INLINE Codes(const PackedBlock& block, int unit) : words_(block.block_ + S.codes_at(unit)) {}

    HONE_INLINE Ints next(int step, int p) {
      const Ints codes = unpackers_[p].next(words_ + p * sizeof(Ints), step);
      return S.has_levels ? look_up(kSigned.levels, codes) : codes;
    }

   private:
    const char* words_;
    Unpacker<S.code_bits, S.word_bytes(), kLift> unpackers_[S.panels];
  };

  // An index past the table gives zero, so one look-up both picks a byte for each lane and widens it.
  [[nodiscard]] HONE_INLINE Ints scale(unsigned group, int v) const {
    if constexpr (S.factor_bits == 0) return 1;
    const auto& table = reinterpret_cast<const u8(&)[16]>(factors_[group / 4][v / kSide]);
    return look_up(table, load<Ints>(kPicks.lanes[group % 4][v % kSide])) - S.scale_zero;
  }

  // The mins as bytes, laid out as steps of codes are, with groups for columns.
  [[nodiscard]] HONE_INLINE Ints mins(int step, int p) const {
    const auto* two = factors_ + S.groups() / 4 + step / 2 * 2;
    return S.paired ? transposed(two[0][p], two[1][p], step % 2) : two[step % 2][p];
  }

  [[nodiscard]] HONE_INLINE Floats d(int v) const {
    constexpr float kGain = S.unit / (1 << kLift) / (kUnits == 1 ? kFloatStep : 1);
    if constexpr (S.float_scales) return kGain;
    return spread((S.d_is_bf16 ? load_bf16 : load_f16)(block_ + S.d_at() + v / kSide * kLanes * 2) * kGain, v);
  }
  [[nodiscard]] HONE_INLINE Floats minus_dmin(int v) const {
    return spread(-load_f16(block_ + S.dmin_at() + v / kSide * kLanes * 2), v);
  }

 private:
  static constexpr auto kSigned = [] {
    MatmulShape shape = S;
    for (u8& level : shape.levels) level -= S.codes.zero;
    return shape;
  }();

  struct Picks {
    int lanes[4][kSide][kLanes];  // [byte of a row's lane][side]
  };
  static constexpr auto kPicks = [] {
    Picks picks{};
    for (int byte = 0; byte < 4; ++byte) {
      for (int row = 0; row < kLanes; ++row) {
        for (int token = 0; token < kSide; ++token) {
          picks.lanes[byte][row % kSide][row / kSide * kSide + token] = ~0xff | (4 * row + byte);
        }
      }
    }
    return picks;
  }();

  HONE_INLINE static Floats spread(Floats rows, int v) { return S.paired ? transposed(rows, rows, v % 2) : rows; }

  const char* block_;
  Ints factors_[max(S.factor_steps(), 1)][S.panels];  // the scales, then the mins: four groups in a row's lane
};

// Unpacked once, for the many tiles of a long prompt. A group's scale is kept less the next group's. Sums that run on
// through the block then give the same total, by parts, and need no clearing between groups.
template <MatmulShape S>
class StagedBlock {
 public:
  static constexpr bool kStaged = true;
  using Packed = PackedBlock<S>;

  HONE_INLINE void fill(const Packed& block) {
    FOR_ROLLED (int unit = 0; unit < Packed::kUnits; ++unit) {
      typename Packed::Codes codes(block, unit);
      FOR_UNROLLED (int i = 0; i < 8 * S.panels; ++i) {
        codes_[unit][i / S.panels][i % S.panels] = codes.next(i / S.panels, i % S.panels);
      }
    }
    FOR_UNROLLED (int v = 0; v < Packed::kVectors; ++v) {
      Ints next = 0;
      for (int group = kGroups - 1; group >= 0; --group) {
        const Ints scale = block.scale(group, v);
        scales_[group][v] = scale - next;
        next = scale;
      }
      floats_[0][v] = block.d(v);
      if constexpr (S.has_min) floats_[1][v] = block.minus_dmin(v);
    }
    FOR_UNROLLED (int step = 0; step < kMinSteps; ++step) {
      FOR_UNROLLED (int p = 0; p < S.panels; ++p) mins_[step][p] = block.mins(step, p);
    }
  }

  struct Codes {
    const StagedBlock& block;
    int unit;

    [[nodiscard]] HONE_INLINE Ints next(int step, int p) const { return block.codes_[unit][step][p]; }
  };

  [[nodiscard]] HONE_INLINE Ints scale(unsigned group, int v) const { return scales_[group][v]; }
  [[nodiscard]] HONE_INLINE Ints mins(int step, int p) const { return mins_[step][p]; }
  [[nodiscard]] HONE_INLINE Floats d(int v) const { return floats_[0][v]; }
  [[nodiscard]] HONE_INLINE Floats minus_dmin(int v) const { return floats_[1][v]; }

 private:
  static constexpr int kGroups = Packed::kUnits > 1 ? S.groups() : 0;  // that have scales and mins of their own
  static constexpr int kMinSteps = S.has_min ? kGroups / 4 : 0;

  Ints codes_[Packed::kUnits][8][S.panels];
  Ints scales_[kGroups][Packed::kVectors];
  Ints mins_[kMinSteps][S.panels];
  Floats floats_[S.has_min ? 2 : 1][Packed::kVectors];
};

#endif

}  // namespace hone::simd
