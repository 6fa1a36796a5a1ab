// Flash attention within whole sequences, with no KV cache. Each lane is a query, and keys and values are broadcast, so
// the softmax never crosses lanes. Blocks of keys have fixed places in a sequence, so neither the batch nor the tile
// changes a result.
#pragma once

#include "maths.h"

namespace hone::simd {

// A tile is kVectors vectors of queries by kRows keys, or elements of a value.
template <EncoderShape S, int kVectors, int kRows>
class EncoderAttention {
 public:
  static void run(const EncoderArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      if (call.packing) {
        pack(call, call.tiles[piece / S.kv_heads], piece % S.kv_heads);
      } else {
        attend(call, call.tiles[piece % call.tile_count], piece / call.tile_count);
      }
    }
  }

  static void attend(const EncoderArguments& call, const EncoderTile& tile, int head) {
    if constexpr (kVectors > 1) {
      if (tile.count <= (kVectors - 1) * kLanes)
        return EncoderAttention<S, kVectors - 1, kRows>::attend(call, tile, head);
    }
    EncoderAttention queries(call, tile, head);
    const int kv_head = head / (S.heads / S.kv_heads);
    const int start = S.window > 0 ? max(tile.first - S.window + 1, 0) : 0;
    const int end = min(tile.length, tile.first + tile.count + kAhead);
    for (int block = start / kBlock * kBlock; block < end; block += kBlock) {
      const int count = min(kBlock, end - block);
      const Size at = S.packed_bytes(tile.packed + block);
      queries.score(call.keys.at<char>(kv_head) + at, count);
      if constexpr (S.causal != 0 || S.window > 0) queries.mask(block - tile.first, count);
      queries.softmax(count);
      queries.sum_values(call.values.at<char>(kv_head) + at, count);
    }
    queries.write(call, tile, head);
  }

 private:
  static constexpr int kSize = S.head_size;
  static constexpr int kWords = kSize / S.terms;
  static constexpr int kBlock = 48;  // keys; their scores stay in the first-level cache
  static constexpr int kAhead = S.causal != 0 ? 0 : S.window > 0 ? S.window - 1 : 1 << 30;
  static constexpr float kNoScore = -1e30F;
  static constexpr float kScale = S.scale * kLog2E;
  static_assert(kBlock % kRows == 0 && kRows <= EncoderArguments::kSlack);

  using Tile = Floats[kVectors];

  // Two bf16 in each word.
  HONE_INLINE static Floats paired(Floats low, Floats high) {
    return as<Floats>((as<Words>(low) + 0x8000) >> 16 | ((as<Words>(high) + 0x8000) & 0xffff0000));
  }

  // A head's elements, as words. Rows are padded, so this may read past the head.
  HONE_INLINE static void narrow(const float* x, void* out) {
    if constexpr (S.terms == 1) {
      __builtin_memcpy(out, x, kWords * 4);
    } else {
      u16 halves[kSize + kLanes];
      for (int i = 0; i < kSize; i += kLanes) store(halves + i, to_bf16(load<Floats>(x + i)));
      __builtin_memcpy(out, halves, kWords * 4);
    }
  }

  static void pack(const EncoderArguments& call, const EncoderTile& tile, int kv_head) {
    for (int token = tile.first; token < tile.first + tile.count; ++token) {
      const Size at = S.packed_bytes(tile.packed + token);
      narrow(call.k.at(tile.row + token) + kv_head * kSize, call.keys.at<char>(kv_head) + at);
      const float* value = call.v.at(tile.row + token) + kv_head * kSize;
      if constexpr (S.terms == 1) {
        narrow(value, call.values.at<char>(kv_head) + at);
      } else if (token % 2 == 0) {
        const float* next = token + 1 < tile.length ? call.v.at(tile.row + token + 1) + kv_head * kSize : value;
        float words[kSize + kLanes];
        for (int i = 0; i < kSize; i += kLanes)
          store(words + i, paired(load<Floats>(value + i), load<Floats>(next + i)));
        __builtin_memcpy(call.values.at<char>(kv_head) + at, words, kSize * 4);
      }
    }
  }

  EncoderAttention(const EncoderArguments& call, const EncoderTile& tile, int head) {
    FOR_ROLLED (int lane = 0; lane < kVectors * kLanes; ++lane) {
      float words[kWords];
      narrow(call.q.at(tile.row + tile.first + min(lane, tile.count - 1)) + head * kSize, words);
      FOR_UNROLLED (int i = 0; i < kWords; ++i) store(reinterpret_cast<float*>(queries_[i]) + lane, words[i]);
    }
    for (Floats& top : top_) top = kNoScore;
  }

  // sums[r] += the sum over steps s of lanes[s] * words[r * kRowWords + s * kStepWords].
  template <int kRowWords, int kStepWords, int kCount>
  HONE_INLINE static void multiply(const Tile* lanes, const char* words, int steps, Tile (&sums)[kCount]) {
    FOR_ROLLED (int s = 0; s < steps; ++s, words += 4 * kStepWords) {
      FOR_UNROLLED (int r = 0; r < kCount; ++r) {
        const Floats word = load<float>(words + 4 * r * kRowWords);
        FOR_UNROLLED (int v = 0; v < kVectors; ++v) sums[r][v] = dot_words<S.terms>(sums[r][v], lanes[s][v], word);
      }
    }
  }

  [[gnu::noinline]] void score(const char* keys, int count) {
    FOR_ROLLED (int key = 0; key < count; key += kRows) {
      Tile sums[kRows] = {};
      multiply<kWords, 1>(queries_, keys + 4 * key * kWords, kWords, sums);
      __builtin_memcpy_inline(scores_ + key, sums, sizeof sums);
    }
  }

  // `offset` is the first key's position less the first query's.
  void mask(int offset, int count) {
    FOR_ROLLED (int key = 0; key < count; ++key) {
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        const Ints ahead = offset + key - v * kLanes - lane_indices();
        const Ints seen = ahead <= kAhead && ahead > (S.window > 0 ? -S.window : -(1 << 30));
        scores_[key][v] = seen != 0 ? scores_[key][v] : kNoScore;
      }
    }
  }

  // Online softmax. The weights take the scores' place, as words.
  [[gnu::noinline]] void softmax(int count) {
    Tile top;
    Tile sums;
    FOR_UNROLLED (int v = 0; v < kVectors; ++v) top[v] = top_[v];
    FOR_ROLLED (int key = 0; key < count; ++key) {
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) top[v] = larger(scores_[key][v], top[v]);
    }
    FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
      rescale_[v] = exp2((top_[v] - top[v]) * kScale);
      sums[v] = sums_[v] * rescale_[v];
      top_[v] = top[v];
    }
    const auto weight = [&](int key, int v) {
      Floats power = exp2<S.terms == 1 ? 5 : 3>((scores_[key][v] - top[v]) * kScale);
      if constexpr (S.causal != 0 || S.window > 0) power = scores_[key][v] > kNoScore ? power : 0;
      sums[v] += power;
      return power;
    };
    FOR_ROLLED (int word = 0; word < count / S.terms; ++word) {
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        const Floats first = weight(word * S.terms, v);
        scores_[word][v] = S.terms == 1 ? first : paired(first, weight(2 * word + 1, v));
      }
    }
    FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
      if (count % S.terms != 0) scores_[count / 2][v] = paired(weight(count - 1, v), 0);
      sums_[v] = sums[v];
    }
  }

  template <int kCount>
  HONE_INLINE void sum_elements(const char* values, int steps, int first) {
    Tile sums[kCount];
    FOR_UNROLLED (int r = 0; r < kCount; ++r) {
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) sums[r][v] = values_[first + r][v] * rescale_[v];
    }
    multiply<1, kSize>(scores_, values + 4 * first, steps, sums);
    __builtin_memcpy_inline(values_ + first, sums, sizeof sums);
  }

  [[gnu::noinline]] void sum_values(const char* values, int count) {
    const int steps = (count + S.terms - 1) / S.terms;
    FOR_ROLLED (int first = 0; first + kRows <= kSize; first += kRows) sum_elements<kRows>(values, steps, first);
    if constexpr (kSize % kRows != 0) sum_elements<kSize % kRows>(values, steps, kSize / kRows * kRows);
  }

  void write(const EncoderArguments& call, const EncoderTile& tile, int head) {
    FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
      const Floats inverse = 1 / sums_[v];
      for (Tile& element : values_) element[v] *= inverse;
    }
    FOR_ROLLED (int lane = 0; lane < tile.count; ++lane) {
      float* output = call.output.at(tile.row + tile.first + lane) + head * kSize;
      FOR_UNROLLED (int i = 0; i < kSize; ++i) output[i] = load<float>(reinterpret_cast<float*>(values_[i]) + lane);
    }
  }

  Tile queries_[kWords];
  Tile scores_[kBlock];
  Tile values_[kSize] = {};  // these two are weighted by 2^((score - top) * kScale)
  Tile sums_ = {};
  Tile top_;
  Tile rescale_;  // of what came before this block
};

}  // namespace hone::simd
