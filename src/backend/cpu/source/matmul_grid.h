// Expands weights that are stored as points of a grid to the codes that a tile reads. See MatmulShape.
#pragma once

#include "simd.h"

namespace hone::simd {

template <MatmulShape S>
class ExpandedStripe {
 public:
  // Returns the stripe as it would be packed without a grid.
  [[gnu::noinline]] const char* fill(const char* stored, const u16* grid, Prefetcher& stream) {
    Prefetcher ahead = stream;
    FOR_ROLLED (char* block = bytes_; block < bytes_ + sizeof bytes_; block += S.block_bytes()) {
      __builtin_memcpy_inline(block + S.d_at(), stored + S.compact_d_at(), S.stripe_rows() * 2);
      FOR_ROLLED (int panel = 0; panel < S.word_bytes(); panel += sizeof(Words)) {
        expand_scales(stored + panel, block + panel);
        FOR_ROLLED (int unit = 0; unit < 8; ++unit) {
          ahead.consume<S.stored_block_bytes() / 8 / S.panels + 1>();
          expand_unit(stored + panel, grid, unit, block + panel + S.codes_at(unit));
        }
      }
      stored += S.stored_block_bytes();
    }
    stream = ahead;
    return bytes_;
  }

 private:
  static constexpr int kPairs = S.grid.pairs() / 8;  // in a unit

  HONE_INLINE static void put(char* words, int bits, int width, int step, Words word) {
    store(words + plane_word(bits, width, step) * S.word_bytes(), word);
  }

  HONE_INLINE static void expand_scales(const char* stored, char* block) {
    Words tops = 0;
    FOR_UNROLLED (int step = 0; step < S.factor_steps(); step += 2) {
      const auto word = load<Words>(stored + step / 2 * S.word_bytes());
      put(block, S.factor_bits, 4, step, word | 0x11111111);
      tops |= ((word & 0x01010101) | (word >> 3 & 0x02020202)) << step;
    }
    if constexpr (S.factor_bits == 5) put(block, 5, 1, 0, tops);
  }

  HONE_INLINE static void expand_unit(const char* stored, const u16* grid, int unit, char* codes) {
    auto signs = load<Words>(stored + S.signs_at(unit % S.grid.sign_words));
    if constexpr (S.grid.sign_words == 1) signs = (signs >> (unit / 2 * 8 + unit % 2) & 0x55) * 0x03030303;
    FOR_UNROLLED (int i = 0; i < kPairs; ++i) {
      const Words digits = interleave(as<Words>(look_up<1 << S.grid.index_bits>(grid, indices(stored, unit, i))));
      if constexpr (S.code_bits == 4) {
        put(codes, 4, 4, 2 * i, digits | (signs << (3 - i) & 0x88888888));
      } else {
        put(codes, 3, 2, 4 * i, digits);
      }
    }
    if constexpr (S.code_bits == 3) put(codes, 3, 1, 0, signs);
  }

  HONE_INLINE static Halves indices(const char* stored, unsigned unit, int i) {
    const unsigned first = unit * kPairs;
    Words both = load<Words>(stored + S.low_bytes_at(first) + i / 2 * S.word_bytes()) >> i % 2 * 8 & 0x00ff00ff;
    FOR_UNROLLED (int bit = 8; bit < S.grid.index_bits; ++bit) {
      const Words highs = load<Words>(stored + S.high_bits_at(bit, first)) >> first % 16;
      both |= highs << (bit - i) & 0x00010001U << bit;
    }
    return as<Halves>(both);
  }

  // Moves the low half's nibbles to the bottom of each byte, and the high half's to the top.
  HONE_INLINE static Words interleave(Words halves) {
    const Words difference = (halves ^ halves >> 12) & 0xf0f0;
    return halves ^ difference ^ difference << 12;
  }

  alignas(kCacheLine) char bytes_[S.grid.width != 0 ? S.stripe_bytes() : 1];
};

}  // namespace hone::simd
