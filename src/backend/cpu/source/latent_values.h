// Latent attention keeps a latent once, in the layout of keys. As each page is read, this lays it out as values too.
#pragma once

#include "kv_cache.h"

namespace hone::simd {

template <class T, T...>
struct Indices {};

template <int kCount>
using IndicesTo = __make_integer_seq<Indices, int, kCount>;

// Takes runs of kRun lanes from each of two vectors in turn, out of their first or their second halves.
template <int kRun, int kHalf, int... kLane>
HONE_INLINE Ints interleave(Ints a, Ints b, Indices<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kLane / kRun % 2 * kLanes + kHalf * kLanes / 2 + kLane / (2 * kRun) * kRun + kLane % kRun)...);
}

// Of a square of such runs.
template <int kRun>
HONE_INLINE void transpose(Ints (&rows)[kLanes / kRun]) {
  constexpr int kRows = kLanes / kRun;
  FOR_UNROLLED (int round = 0; round < __builtin_ctz(kRows); ++round) {
    Ints next[kRows];
    FOR_UNROLLED (int i = 0; i < kRows / 2; ++i) {
      next[2 * i] = interleave<kRun, 0>(rows[i], rows[i + kRows / 2], IndicesTo<kLanes>());
      next[2 * i + 1] = interleave<kRun, 1>(rows[i], rows[i + kRows / 2], IndicesTo<kLanes>());
    }
    __builtin_memcpy(rows, next, sizeof next);
  }
}

// Of each square of four by four bytes.
template <int... kByte>
HONE_INLINE Ints transpose_bytes(Ints x, Indices<int, kByte...> /*bytes*/) {
  return as<Ints>(
      __builtin_shufflevector(as<Bytes>(x), as<Bytes>(x), (kByte / 16 * 16 + kByte % 4 * 4 + kByte / 4 % 4)...));
}

template <AttentionShape S>
struct LatentValues {
  using Keys = KvCache<S>;
  static constexpr AttentionShape kShape{S.heads, 1, S.head_size, S.quantised() ? 8 : 32};
  using Store = KvCache<kShape>;

  [[gnu::noinline]] void fill(const char* keys) {
    constexpr int kStep = Keys::kStep;
    FOR_ROLLED (int element = 0; element < Keys::kSize; element += kLanes) {
      char* to = bands + element / Store::kBand * Store::kBandBytes + element % Store::kBand * 4;
      FOR_ROLLED (int position = 0; position < kPage; position += kLanes) {
        Ints rows[kLanes / kStep];
        FOR_UNROLLED (int i = 0; i < kLanes / kStep; ++i) {
          rows[i] = as<Ints>(Keys::read(keys, element / kStep + i, position));
          if constexpr (S.quantised())
            rows[i] = transpose_bytes(rows[i], IndicesTo<4 * kLanes>()) ^ static_cast<int>(Keys::kKeyBias);
        }
        if constexpr (kLanes > kStep) transpose<kStep>(rows);
        FOR_UNROLLED (int i = 0; i < kLanes / kStep; ++i)
          store(to + (position / kStep + i) * Store::kBand * 4, rows[i]);
      }
    }
  }

  alignas(kCacheLine) char bands[S.latent() ? Keys::kSize / Store::kBand * Store::kBandBytes : 1];
};

}  // namespace hone::simd
