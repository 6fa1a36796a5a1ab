// Sparse attention's indexer: stores the blocks' keys, and finds the best blocks for a token. See op::Attention.
#pragma once

#include "kv_cache.h"

namespace hone::simd {

template <AttentionShape S>
class Indexer {
 public:
  static void store_key(const AttentionArguments& call, int r) {
    const AttentionRow& row = call.rows[r];
    if ((row.position + 1) % kBlock != 0) return;
    char* to = keys(call, row, row.position / kPage) + row.position % kPage / kBlock * kBytes;
    for (int first = 0; first < S.index_size; first += kLanes) {
      const auto floats = load<Floats>(call.index_k.at(r) + first);
      const auto halves = to_f16(floats);
      for (int i = 0; i < min(kLanes, S.index_size - first); ++i) {
        char* at = to + (first + i) * kPageBlocks * kBytes;
        kBytes == 4 ? store(at, floats[i]) : store(at, halves[i]);
      }
    }
  }

  // Lists the blocks that a row sees, and then its unfinished one.
  static void select(const AttentionArguments& call, int r) {
    const AttentionRow& row = call.rows[r];
    if (!S.drops(row.position)) return;
    const int finished = (row.position + 1) / kBlock;
    Indexer best;
    for (int first = 0; first < finished; first += kLanes) {
      const int page = first / kPageBlocks;
      const char* later = keys(call, row, min(page + 2, row.position / kPage));
      const Floats scores = score(call.second_q.at(r), keys(call, row, page) + first % kPageBlocks * kBytes, later);
      best.offer(as<Ints>(scores) & 0x7fffffff, first, min(kLanes, finished - first));
    }
    best.prune();
    int* selected = call.selected + Size{r} * (S.blocks + 1);
    __builtin_memcpy(selected, best.blocks_, S.blocks * sizeof(int));
    selected[S.blocks] = finished;
  }

 private:
  static constexpr int kPageBlocks = kPage / kBlock;
  static constexpr int kBytes = S.index_element_bytes();

  static char* keys(const AttentionArguments& call, const AttentionRow& row, int page) {
    return row.pages[page] + call.offset + Size{S.kv_heads} * S.head_bytes();
  }

  // A lane is a block.
  HONE_INLINE static Floats score(const float* queries, const char* keys, const char* later) {
    Floats sums[max(S.index_heads, 1)][2] = {};
    FOR_ROLLED (int first = 0; first < S.index_size; first += 2) {
      __builtin_prefetch(later + first * kPageBlocks * kBytes);
      FOR_UNROLLED (int i = 0; i < 2; ++i) {
        if (S.index_size % 2 != 0 && first + i == S.index_size) break;
        const char* at = keys + (first + i) * kPageBlocks * kBytes;
        const Floats key = kBytes == 4 ? load<Floats>(at) : load_f16(at);
        FOR_UNROLLED (int h = 0; h < S.index_heads; ++h)
          sums[h][i] = fma(key, queries[h * S.index_size + first + i], sums[h][i]);
      }
    }
    Floats total = 0;
    FOR_UNROLLED (int h = 0; h < S.index_heads; ++h) total += at_least(sums[h][0] + sums[h][1], 0);
    return total;
  }

  // Scores are not negative, so their bits are in the same order as they are.
  HONE_INLINE void offer(Ints scores, int first, int count) {
    if (__builtin_reduce_max(scores) <= least_) return;
    for (int lane = 0; lane < count; ++lane) {
      scores_[count_] = scores[lane];
      blocks_[count_] = first + lane;
      count_ += scores[lane] > least_ ? 1 : 0;
    }
    if (count_ >= 2 * S.blocks) prune();
  }

  [[nodiscard]] int count_above(int score) const {
    int count = 0;
    for (int i = 0; i < count_; ++i) count += scores_[i] > score ? 1 : 0;
    return count;
  }

  // Keeps the best, in their order. The least of their scores is found a bit at a time.
  void prune() {
    least_ = 0;
    for (int bit = 1 << 30; bit > 0; bit /= 2) {
      if (count_above((least_ | bit) - 1) >= S.blocks) least_ |= bit;
    }
    int ties = S.blocks - count_above(least_);
    int kept = 0;
    for (int i = 0; i < count_; ++i) {
      const int score = scores_[kept] = scores_[i];
      blocks_[kept] = blocks_[i];
      kept += score > least_ || (score == least_ && ties-- > 0) ? 1 : 0;
    }
    count_ = kept;
  }

  int scores_[2 * S.blocks + kLanes];  // of the candidates
  int blocks_[2 * S.blocks + kLanes];
  int count_ = 0;
  int least_ = -1;
};

}  // namespace hone::simd
