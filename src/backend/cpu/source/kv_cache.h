// The KV cache's layout and quantisation, and the queries' to match. See AttentionShape.
#pragma once

#include "dot.h"
#include "hadamard.h"

namespace hone::simd {

template <AttentionShape S>
struct KvCache {
  static constexpr int kSize = S.size();
  static constexpr int kBand = 64;  // keys and values are both bands of 64 lanes: positions, or elements
  static constexpr int kBandBytes = kBand * kPage * S.bits / 8;
  static constexpr int kStep = S.quantised() ? 4 : 1;  // terms that a lane adds at once
  static constexpr int kLaneBytes = S.bits == 16 ? 2 : 4;
  static constexpr int kLimit = S.bits == 8 ? 127 : 7;
  static constexpr int kShift = S.bits == 4 ? 4 : 0;      // a nibble is the top of a byte
  static constexpr u32 kKeyBias = kArm ? 0 : 0x80808080;  // as KeyDot wants them
  using KeyDot = Dot<CodeRange{128, 255}, kSize / 4>;

  struct alignas(kCacheLine) Query {
    char values[kSize * (S.quantised() ? 1 : 4)];
    float scale;  // to base-2 logits
    int seed;
  };

  static char* values(char* head) { return head + S.keys_bytes(); }
  static float* key_scales(char* head) { return reinterpret_cast<float*>(head + S.scales_at()); }
  static float* value_scales(char* head) { return key_scales(head) + kPage; }

  // A head with its padding, multiplied by the Hadamard matrix if it is to be quantised. That spreads its few large
  // channels over all of them, so that one scale serves the whole head.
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

  static void store_key(const float* key, char* keys, float* scales, int position) {
    const Head k(key);
    if constexpr (S.quantised()) {
      i8 bytes[kSize];
      scales[position] = round_to_bytes<kSize, kLimit>(k.x, bytes) / (1 << kShift);
      for (int i = 0; i < kSize; i += 4) put<u32>(keys, i / 4, position, load<u32>(bytes + i), kKeyBias);
    } else {
      for (int i = 0; i < kSize; i += kLanes) {
        const auto narrowed = narrow(load<Floats>(k.x + i));
        for (int lane = 0; lane < kLanes; ++lane) store(keys + lane_offset(i + lane, position), narrowed[lane]);
      }
    }
  }

  static void store_value(const float* value, char* head, int position) {
    const Head v(value);
    if constexpr (S.quantised()) {
      i8 bytes[kSize];
      value_scales(head)[position] = round_to_bytes<kSize, kLimit>(v.x, bytes) / (1 << kShift);
      for (int i = 0; i < kSize; ++i) {
        put<u8>(values(head) + i / kBand * kBandBytes + position % 4, position / 4, i % kBand, bytes[i], 0);
      }
    } else {
      for (int i = 0; i < kSize; i += kLanes)
        store(values(head) + i / kBand * kBandBytes + lane_offset(position, i % kBand), narrow(load<Floats>(v.x + i)));
    }
  }

  // Copies a block of positions, in at least 8 bits, from one head of a page to another.
  HONE_INLINE static void copy_block(char* from, int source, char* to, int target) {
    constexpr int kValueBytes = kBlock * kBand * S.bits / 8;
    FOR_UNROLLED (int step = 0; step < kSize / kStep; ++step) {
      __builtin_memcpy(to + lane_offset(step, target * kBlock), from + lane_offset(step, source * kBlock),
                       kBlock * kLaneBytes);
    }
    FOR_UNROLLED (int band = 0; band < kSize / kBand; ++band) {
      __builtin_memcpy(values(to) + band * kBandBytes + target * kValueBytes,
                       values(from) + band * kBandBytes + source * kValueBytes, kValueBytes);
    }
    FOR_UNROLLED (int side = 0; side < (S.quantised() ? 2 : 0); ++side) {
      __builtin_memcpy(key_scales(to) + side * kPage + target * kBlock,
                       key_scales(from) + side * kPage + source * kBlock, kBlock * 4);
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
