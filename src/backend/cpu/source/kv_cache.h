// The KV cache's layout and quantisation, and the queries' to match. See AttentionShape.
#pragma once

#include "dot.h"

namespace hone::simd {

// Multiplies by a Hadamard matrix, which is sqrt(kSize) times a rotation and its own transpose. It spreads a
// head's few large channels over all of them, so that one scale serves the whole head.
template <int kSize>
HONE_INLINE void hadamard(float* x) {
  Floats v[kSize / kLanes];
  FOR_UNROLLED (int i = 0; i < kSize / kLanes; ++i) {
    v[i] = load<Floats>(x + i * kLanes);
    FOR_UNROLLED (int level = 0; level < __builtin_ctz(kLanes); ++level) {
      const int span = 1 << level;
      Floats partners;
      FOR_UNROLLED (int lane = 0; lane < kLanes; ++lane) partners[lane] = v[i][lane ^ span];
      v[i] = partners + ((lane_indices() & span) != 0 ? -v[i] : v[i]);
    }
  }
  FOR_UNROLLED (int level = 0; level < __builtin_ctz(kSize / kLanes); ++level) {
    const int span = 1 << level;
    FOR_UNROLLED (int i = 0; i < kSize / kLanes; ++i) {
      if ((i & span) != 0) continue;
      const Floats sum = v[i] + v[i + span];
      v[i + span] = v[i] - v[i + span];
      v[i] = sum;
    }
  }
  __builtin_memcpy(x, v, sizeof v);
}

template <AttentionShape S>
struct KvCache {
  static constexpr int kSize = S.size();
  static constexpr int kBand = 64;  // keys and values are both bands of 64 lanes: positions, or elements
  static constexpr int kBandBytes = kBand * kPage * S.bits / 8;
  static constexpr int kStep = S.quantised() ? 4 : 1;  // terms that a lane adds at once
  static constexpr int kLaneBytes = S.bits == 16 ? 2 : 4;
  static constexpr int kLimit = S.bits == 8 ? 127 : 7;
  static constexpr int kShift = S.bits == 4 ? 4 : 0;  // a nibble is the top of a byte
  using KeyDot = Dot<CodeRange{128, 255}, kSize / 4>;

  struct alignas(kCacheLine) Query {
    char values[S.query_bytes() - kCacheLine];
    float scale;  // to base-2 logits
    int seed;
  };

  static char* values(char* head) { return head + S.keys_bytes(); }
  static float* key_scales(char* head) { return reinterpret_cast<float*>(head + 2 * S.keys_bytes()); }
  static float* value_scales(char* head) { return key_scales(head) + kPage; }

  // A head with its padding, multiplied by the Hadamard matrix if it is to be quantised.
  struct Head {
    alignas(kCacheLine) float x[kSize] = {};

    [[gnu::noinline]] explicit Head(const float* source) {
      __builtin_memcpy(x, source, S.head_size * sizeof(float));
      if constexpr (S.quantised()) hadamard<kSize>(x);
    }
  };

  static void store_query(const float* source, Query& query) {
    const Head head(source);
    query.scale = S.scale * kLog2E;
    if constexpr (S.quantised()) {
      auto* bytes = reinterpret_cast<i8*>(query.values);
      query.scale *= round_to_bytes<kSize, 127>(head.x, bytes) / kSize;
      query.seed = KeyDot::seed(bytes);
    } else {
      __builtin_memcpy(query.values, head.x, sizeof head.x);
    }
  }

  static void store_token(const float* key, const float* value, char* head, int position) {
    const Head k(key);
    const Head v(value);
    if constexpr (S.quantised()) {
      i8 bytes[kSize];
      key_scales(head)[position] = round_to_bytes<kSize, kLimit>(k.x, bytes) / (1 << kShift);
      for (int i = 0; i < kSize; i += 4) {
        put<u32>(head, i / 4, position, load<u32>(bytes + i), kArm ? 0 : 0x80808080);  // as KeyDot wants them
      }
      value_scales(head)[position] = round_to_bytes<kSize, kLimit>(v.x, bytes) / (1 << kShift);
      for (int i = 0; i < kSize; ++i) {
        put<u8>(values(head) + i / kBand * kBandBytes + position % 4, position / 4, i % kBand, bytes[i], 0);
      }
    } else {
      for (int i = 0; i < kSize; i += kLanes) {
        const auto keys = narrow(load<Floats>(k.x + i));
        for (int lane = 0; lane < kLanes; ++lane) store(head + lane_offset(i + lane, position), keys[lane]);
        store(values(head) + i / kBand * kBandBytes + lane_offset(position, i % kBand), narrow(load<Floats>(v.x + i)));
      }
    }
  }

  // The lanes [lane, lane + kLanes) of one step of a band.
  HONE_INLINE static auto read(const char* band, int step, int lane) {
    if constexpr (S.bits == 32) return load<Floats>(band + lane_offset(step, lane));
    if constexpr (S.bits == 16) return load_f16(band + lane_offset(step, lane));
    if constexpr (S.bits == 8) return load<Ints>(band + lane_offset(step, lane));
    if constexpr (S.bits == 4) {
      return as<Ints>(load<Words>(band + lane_offset(step / 2, lane)) << (step % 2 * 4) & 0xf0f0f0f0);
    }
  }

 private:
  static constexpr int lane_offset(int step, int lane) { return (step * kBand + lane) * kLaneBytes; }

  static auto narrow(Floats x) {
    if constexpr (S.bits == 16) {
      return to_f16(x);
    } else {
      return x;
    }
  }

  // Writes signed bytes into a lane. In four bits, an even step has the high nibbles and the next the low.
  template <class T>
  static void put(char* band, int step, int lane, T bytes, T bias) {
    if constexpr (S.bits == 8) return store<T>(band + lane_offset(step, lane), bytes ^ bias);
    char* at = band + lane_offset(step / 2, lane);
    const T mask = static_cast<T>(0xf0f0f0f0) >> (step % 2 * 4);
    const T nibbles = static_cast<T>((bytes << 4 ^ bias) & 0xf0f0f0f0) >> (step % 2 * 4);
    store<T>(at, (load<T>(at) & ~mask) | nibbles);
  }
};

}  // namespace hone::simd
