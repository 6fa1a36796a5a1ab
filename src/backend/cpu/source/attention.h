// Flash attention over a paged KV cache. The query heads of one KV head (GQA) go through each page together. Within a
// segment, an online softmax takes one page at a time; segments are then merged in order, so threads may compute them
// apart (split-KV). Pages and segments have fixed positions, so neither the batch nor the threads change a result.
#pragma once

#include "indexer.h"
#include "latent_values.h"

namespace hone::simd {

// A tile is kQueries queries by kVectors vectors of positions, or of a value's elements.
template <AttentionShape S, int kQueries, int kVectors>
class Attention {
 public:
  static void run(const AttentionArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      if (call.phase == AttentionArguments::Phase::store) {
        store_run(call, piece / S.kv_heads, piece % S.kv_heads);
      } else if (call.phase == AttentionArguments::Phase::select) {
        if constexpr (S.blocks > 0) Indexer<S>::select(call, piece);
      } else if (call.phase == AttentionArguments::Phase::attend) {
        Attention(call, call.items[piece % call.item_count], piece / call.item_count).attend();
      } else {
        merge_row(call, call.split_rows[piece / S.heads], piece % S.heads);
      }
    }
  }

 private:
  using Store = KvCache<S>;
  using RopeStore = KvCache<S.rope_part()>;
  using ValueStore = KvCache<S.latent() ? LatentValues<S>::kShape : S>;
  using Lane = decltype(Store::read(nullptr, 0, 0));
  static constexpr int kSize = S.size();
  static constexpr int kTileLanes = kVectors * kLanes;
  static constexpr int kCapacity = kMaxQueries + kQueries;
  static constexpr float kNoLogit = -1e30F;
  static constexpr float kHeadroom = 12;  // base-2 logits
  static constexpr float kTopWeight = kHasByteDot ? 255 : 127;

  struct Query : Store::Query {
    RopeStore::Query rope[S.latent() ? 1 : 0];
  };

  // A softmax in progress: the weighted values, and the weights' sum, both relative to 2^max_logit.
  struct alignas(kCacheLine) Partial {
    float values[kSize];
    float max_logit;
    float weight_sum;

    void clear() { *this = {.max_logit = kNoLogit}; }

    // For a head's total, which starts with its sink.
    void start(const float* sinks, int head) {
      *this = {.max_logit = sinks != nullptr ? sinks[head] * kLog2E : kNoLogit,
               .weight_sum = sinks != nullptr ? 1.0F : 0};
    }

    [[gnu::noinline]] void merge(const Partial& later) {
      const float top = larger(max_logit, later.max_logit);
      const Floats mine = exp2(max_logit - top);
      const Floats theirs = exp2(later.max_logit - top);
      for (int i = 0; i < kSize; i += kLanes) {
        store(values + i, fma(load<Floats>(later.values + i), theirs, load<Floats>(values + i) * mine));
      }
      weight_sum = later.weight_sum * theirs[0] + weight_sum * mine[0];
      max_logit = top;
    }

    [[gnu::noinline]] void write(float* output) {
      if constexpr (S.quantised()) hadamard<kSize>(values);
      const float scale = 1 / (S.quantised() ? weight_sum * kSize : weight_sum);
      for (int i = 0; i < S.head_size; ++i) output[i] = values[i] * scale;
    }
  };
  static_assert(sizeof(Partial) == S.partial_bytes() && sizeof(Query) == S.query_bytes());

  // One query's weights for one page. Quantised, they are bytes, scaled by the page's largest. Where one key
  // dominates, that would round away the rest, so a second row of bytes holds what the first left over.
  struct alignas(kCacheLine) Weights {
    float exact[kPage];  // first the scores
    u8 bytes[2][kPage];
    Floats sums;   // of the segment so far, lane by lane
    Floats peaks;  // likewise
    float scale[2];
    bool dominant;
  };

  static char* head_in(const AttentionArguments& call, const AttentionRow& row, int position, int kv_head) {
    return row.pages[position / kPage] + call.offset + Size{kv_head} * S.head_bytes();
  }

  static Query* queries_of(const AttentionArguments& call, int row) {
    return reinterpret_cast<Query*>(call.queries) + Size{row} * S.heads;
  }

  static Partial& slot(const AttentionArguments& call, int row, int index, int head) {
    return reinterpret_cast<Partial*>(call.partials)[Size{call.rows[row].partials + index} * S.heads + head];
  }

  // A split row's first in this wave.
  static int wave_start(const AttentionArguments& call, int row) {
    return S.first_segment(call.rows[row].position) + call.wave * call.wave_segments;
  }

  template <int kFloats>
  HONE_INLINE static void fetch(const float* x) {
    Prefetcher{reinterpret_cast<const char*>(x), kCacheLine}.consume<kFloats * 4>();
  }

  static void store_run(const AttentionArguments& call, int run, int kv_head) {
    for (int r = call.runs[run]; r < call.runs[run + 1]; ++r) {
      const AttentionRow& row = call.rows[r];
      // The next piece's heads. There are too many rows in a run for the hardware's prefetcher to follow.
      fetch<S.head_size>(call.k.at(r) + (kv_head + 1) * S.head_size);
      fetch<S.head_size>(call.v.at(r) + (kv_head + 1) * S.head_size);
      if constexpr (S.group() < 4)
        fetch<S.group() * S.head_size>(call.q.at(r) + (kv_head + 1) * S.group() * S.head_size);
      char* page = head_in(call, row, row.position, kv_head);
      const int place = row.position % kPage;
      Store::store_key(call.k.at(r) + kv_head * S.head_size, page, Store::key_scales(page), place);
      if constexpr (S.latent()) {
        RopeStore::store_key(call.v.at(r), Store::values(page), Store::value_scales(page), place);
      } else {
        Store::store_value(call.v.at(r) + kv_head * S.head_size, page, place);
      }
      if (S.blocks > 0 && kv_head == 0) Indexer<S>::store_key(call, r);
      FOR_ROLLED (int head = kv_head * S.group(); head < (kv_head + 1) * S.group(); ++head) {
        Query& query = queries_of(call, r)[head];
        Store::store_query(call.q.at(r) + head * S.head_size, query);
        if constexpr (S.latent()) RopeStore::store_query(call.second_q.at(r) + head * S.rope_size, query.rope[0]);
      }
    }
  }

  static void merge_row(const AttentionArguments& call, int row, int head) {
    const int left = S.segment_of(S.kept(call.rows[row].position)) + 1 - wave_start(call, row);
    if (left <= 0) return;
    Partial& total = slot(call, row, 0, head);
    if (call.wave == 0) total.start(call.sinks, head);
    for (int i = 1; i <= min(left, call.wave_segments); ++i) total.merge(slot(call, row, i, head));
    if (left <= call.wave_segments) total.write(call.output.at(row) + head * S.head_size);
  }

  Attention(const AttentionArguments& call, const AttentionItem& item, int kv_head)
      : call_(call), item_(item), kv_head_(kv_head), count_(item.count * S.group()) {
    tiled_count_ = (count_ + kQueries - 1) / kQueries * kQueries;
    for (int q = 0; q < tiled_count_; ++q) {
      const int real = min(q, count_ - 1);  // the last tile is filled with repeats
      queries_[q] = queries_of(call, row(real)) + head(real);
      const AttentionRow& own = call.rows[row(real)];
      starts_[q] = S.start(own.position);
      ends_[q] = S.kept(own.position) + 1 + own.ahead;
      start_ = min(start_, starts_[q] / kPage * kPage);
      if (ends_[q] > end_) {
        end_ = ends_[q];
        longest_ = call.rows + row(real);
      }
    }
  }

  [[nodiscard]] int row(int query) const { return call_.order[item_.first + query / S.group()]; }
  [[nodiscard]] int head(int query) const { return kv_head_ * S.group() + query % S.group(); }

  void attend() {
    if (item_.segment >= 0) {
      attend_segment(item_.segment);
      for (int q = 0; q < count_; ++q) {
        slot(call_, row(q), 1 + item_.segment - wave_start(call_, row(q)), head(q)) = partials_[q];
      }
      return;
    }
    Partial totals[kMaxQueries];
    for (int q = 0; q < count_; ++q) totals[q].start(call_.sinks, head(q));
    for (int segment = S.segment_of(start_); S.segment_start(segment) < end_; ++segment) {
      attend_segment(segment);
      for (int q = 0; q < count_; ++q) totals[q].merge(partials_[q]);
    }
    for (int q = 0; q < count_; ++q) totals[q].write(call_.output.at(row(q)) + head(q) * S.head_size);
  }

  [[gnu::noinline]] void attend_segment(int segment) {
    for (int q = 0; q < tiled_count_; ++q) {
      partials_[q].clear();
      weights_[q].sums = weights_[q].peaks = 0;
    }
    const int tiles = tiled_count_ / kQueries;
    const int end = min(end_, S.segment_start(segment + 1));
    for (int start = max(start_, S.segment_start(segment)); start < end; start += kPage) {
      const bool gathers = S.drops(longest_->position);
      char* page = gathers ? gather(start) : head_in(call_, *longest_, start, kv_head_);
      Prefetcher ahead{page, 0};
      if (call_.prefetch != 0 && start + kPage < end_ && !gathers) {
        ahead = {head_in(call_, *longest_, start + kPage, kv_head_), (kCacheLine + tiles - 1) / tiles};
        if constexpr (S.quantised()) Prefetcher{ahead.at + S.scales_at(), kCacheLine}.consume<2 * kPage * 4>();
      }
      for (int q = 0; q < tiled_count_; q += kQueries) score(page, q, ahead);
      for (int q = 0; q < tiled_count_; ++q)
        softmax(page, {starts_[q] - start, ends_[q] - start}, partials_[q], weights_[q]);
      for (int q = 0; S.quantised() && q < tiled_count_; ++q) round_weights(weights_[q]);
      if constexpr (S.latent()) latent_values_.fill(page);
      const char* values = S.latent() ? latent_values_.bands : Store::values(page);
      const int steps = S.quantised() ? kPage / 4 : min(kPage, end_ - start);  // floats past the end may be NaN
      for (int q = 0; q < tiled_count_; q += kQueries) {
        Prefetcher idle{page, 0};
        sum_values(values, q, steps, 0, S.latent() ? idle : ahead);
        if (has_leftovers(q)) sum_values(values, q, steps, 1, idle);
      }
    }
    for (int q = 0; q < count_; ++q) partials_[q].weight_sum = sum_of(weights_[q].sums);
  }

  // Makes a page of the item's one row's selected blocks, from this position among them on.
  [[gnu::noinline]] char* gather(int start) {
    const int* selected = call_.selected + Size{row(0)} * (S.blocks + 1) + start / kBlock;
    for (int i = 0; S.blocks > 0 && i * kBlock < min(kPage, end_ - start); ++i) {
      char* page = head_in(call_, *longest_, selected[i] * kBlock, kv_head_);
      Store::copy_block(page, selected[i] % (kPage / kBlock), gathered_, i);
    }
    return gathered_;
  }

  // sums[q][v] = add(sums[q][v], a band's lanes, operands[q]), over `steps` steps.
  template <class Cache, class Add>
  HONE_INLINE static void multiply(const char* band, int lane, int steps, const char* const* operands,
                                   Prefetcher& ahead, Lane (&sums)[kQueries][kVectors], Add add) {
    constexpr int kRun = S.quantised() ? 2 : 1;
    FOR_ROLLED (int first = 0; first < steps; first += kRun) {
      ahead.consume<kRun * kTileLanes * Cache::kLaneBytes / (S.bits == 4 ? 2 : 1)>();
      FOR_UNROLLED (int i = 0; i < kRun; ++i) {
        Lane cached[kVectors];
        FOR_UNROLLED (int v = 0; v < kVectors; ++v) cached[v] = Cache::read(band, i, lane + v * kLanes);
        FOR_UNROLLED (int q = 0; q < kQueries; ++q) {
          const auto operand = as<Lane>(Ints(load<int>(operands[q] + (first + i) * 4)));
          FOR_UNROLLED (int v = 0; v < kVectors; ++v) sums[q][v] = add(sums[q][v], cached[v], operand);
        }
      }
      band += kRun * Cache::kBand * Cache::kLaneBytes / (S.bits == 4 ? 2 : 1);
    }
  }

  [[gnu::noinline]] void score(char* page, int first, Prefetcher& stream) {
    Prefetcher ahead = stream;
    score_part<Store, false>(page, Store::key_scales(page), first, ahead);
    if constexpr (S.latent()) score_part<RopeStore, true>(Store::values(page), Store::value_scales(page), first, ahead);
    stream = ahead;
  }

  // RoPE's part adds to the scores.
  template <class Cache, bool kRope>
  HONE_INLINE void score_part(const char* keys, const float* scales, int first, Prefetcher& ahead) {
    const auto query = [&](int q) -> const Cache::Query& {
      if constexpr (kRope) return queries_[first + q]->rope[0];
      if constexpr (!kRope) return *queries_[first + q];
    };
    const char* operands[kQueries];
    FOR_UNROLLED (int q = 0; q < kQueries; ++q) operands[q] = query(q).values;
    FOR_ROLLED (int lane = 0; lane < kPage; lane += kTileLanes) {
      Lane sums[kQueries][kVectors] = {};
      if constexpr (S.quantised()) {
        FOR_UNROLLED (int q = 0; q < kQueries; ++q) {
          FOR_UNROLLED (Lane& sum : sums[q]) sum = Cache::KeyDot::start(&query(q).seed);
        }
        multiply<Cache>(keys, lane, Cache::kSize / 4, operands, ahead, sums, Cache::KeyDot::add);
      } else {
        multiply<Cache>(keys, lane, Cache::kSize, operands, ahead, sums, multiply_add);
      }
      FOR_UNROLLED (int q = 0; q < kQueries; ++q) {
        FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
          float* to = weights_[first + q].exact + lane + v * kLanes;
          Floats scores = convert<Floats>(sums[q][v]) * query(q).scale;
          if constexpr (S.quantised()) scores *= load<Floats>(scales + lane + v * kLanes);
          store(to, kRope ? scores + load<Floats>(to) : scores);
        }
      }
    }
  }

  // The positions of a page that a query sees. Either bound may lie outside it.
  struct Visible {
    int first;
    int end;
  };

  // Online softmax: makes weights of a page's scores. The partial is rescaled only if they are far above its maximum.
  HONE_INLINE static void softmax(char* page, Visible visible, Partial& partial, Weights& weights) {
    Floats x[kPage / kLanes];
    __builtin_memcpy(x, weights.exact, sizeof x);
    mask(x, visible, kNoLogit);
    if (any_above(lane_maxima(x), partial.max_logit + kHeadroom)) [[unlikely]] {
      raise_maximum(largest_of(lane_maxima(x)), partial, weights);
    }
    FOR_UNROLLED (Floats& v : x) v = exp2(v - partial.max_logit);
    mask(x, visible, 0);
    Floats sums = x[0];
    FOR_UNROLLED (int v = 1; v < kPage / kLanes; ++v) sums += x[v];
    weights.sums += sums;

    if constexpr (S.quantised()) {
      const float* scales = S.latent() ? Store::key_scales(page) : Store::value_scales(page);
      weights.dominant = is_dominant(lane_maxima(x), partial, weights);
      FOR_UNROLLED (int v = 0; v < kPage / kLanes; ++v) x[v] *= load<Floats>(scales + v * kLanes);
      mask(x, visible, 0);
      weights.scale[0] = larger(largest_of(lane_maxima(x)), 1e-30F);
    }
    __builtin_memcpy(weights.exact, x, sizeof x);
  }

  [[gnu::noinline]] static void raise_maximum(float max_logit, Partial& partial, Weights& weights) {
    const Floats rescale = exp2(partial.max_logit - max_logit);
    for (int i = 0; i < kSize; i += kLanes) store(partial.values + i, load<Floats>(partial.values + i) * rescale);
    weights.sums *= rescale;
    weights.peaks *= rescale;
    partial.weight_sum *= rescale[0];
    partial.max_logit = max_logit;
  }

  // Whether a page has a key with at least a sixteenth of the weight so far, and few keys have much. A sum from an
  // earlier page mostly settles it.
  HONE_INLINE static bool is_dominant(Floats peaks, Partial& partial, Weights& weights) {
    weights.peaks = larger(weights.peaks, peaks);
    if (!any_above(peaks, partial.weight_sum * (1.0F / 16))) [[likely]] {
      return false;
    }
    partial.weight_sum = sum_of(weights.sums);
    const float peak = largest_of(weights.peaks);
    return partial.weight_sum < 4 * peak && any_above(peaks, peak / 4);
  }

  HONE_INLINE static void round_weights(Weights& weights) {
    const bool dominant = weights.dominant;
    const float top = weights.scale[0];
    const float inverse = kTopWeight / top;
    weights.scale[0] = top * (1 / kTopWeight);
    weights.scale[1] = dominant ? weights.scale[0] * (1 / kTopWeight) : 0;
    FOR_UNROLLED (int v = 0; v < kPage / kLanes; ++v) {
      const Floats exact = load<Floats>(weights.exact + v * kLanes) * inverse;
      Ints whole = nearest(exact);
      if (dominant) [[unlikely]] {
        whole = convert<Ints>(exact);
        const Ints rest = nearest((exact - convert<Floats>(whole)) * kTopWeight);
        store(weights.bytes[1] + v * kLanes, convert<Vector<u8, kLanes>>(rest));
      }
      store(weights.bytes[0] + v * kLanes, convert<Vector<u8, kLanes>>(whole));
    }
  }

  HONE_INLINE static void mask(Floats (&x)[kPage / kLanes], Visible visible, float with) {
    if (visible.end >= kPage && (S.window == 0 || visible.first <= 0)) [[likely]] {
      return;
    }
    FOR_UNROLLED (int v = 0; v < kPage / kLanes; ++v) {
      const Ints positions = lane_indices() + v * kLanes;
      x[v] = positions >= visible.first && positions < visible.end ? x[v] : with;
    }
  }

  HONE_INLINE static Floats lane_maxima(const Floats (&x)[kPage / kLanes]) {
    Floats top = x[0];
    FOR_UNROLLED (int v = 1; v < kPage / kLanes; ++v) top = larger(top, x[v]);
    return top;
  }

  // The tile's other queries then add their stale bytes with a scale of zero, which changes nothing.
  [[nodiscard]] bool has_leftovers(int first) const {
    bool any = false;
    for (int q = 0; S.quantised() && q < kQueries; ++q) any |= weights_[first + q].scale[1] != 0;
    return any;
  }

  // Adds a page's weighted values to the partials of a tile of queries.
  [[gnu::noinline]] void sum_values(const char* values, int first, int steps, int level, Prefetcher& stream) {
    Prefetcher ahead = stream;
    const Weights* weights = weights_ + first;
    const char* operands[kQueries];
    FOR_UNROLLED (int q = 0; q < kQueries; ++q) {
      operands[q] = S.quantised() ? reinterpret_cast<const char*>(weights[q].bytes[level])
                                  : reinterpret_cast<const char*>(weights[q].exact);
    }

    FOR_ROLLED (int element = 0; element < kSize; element += kTileLanes) {
      const char* band = values + element / Store::kBand * ValueStore::kBandBytes;
      Lane sums[kQueries][kVectors] = {};
      if constexpr (S.quantised()) {
        const auto add = [](Ints sum, Ints four, Ints weight) { return pinned(dot_bytes(sum, weight, four)); };
        multiply<ValueStore>(band, element % Store::kBand, kPage / 4, operands, ahead, sums, add);
      } else {
        multiply<ValueStore>(band, element % Store::kBand, steps, operands, ahead, sums, multiply_add);
      }
      FOR_UNROLLED (int q = 0; q < kQueries; ++q) {
        const float scale = S.quantised() ? weights[q].scale[level] : 1;
        FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
          float* total = partials_[first + q].values + element + v * kLanes;
          store(total, fma(convert<Floats>(sums[q][v]), scale, load<Floats>(total)));
        }
      }
    }
    stream = ahead;
  }

  HONE_INLINE static Floats multiply_add(Floats sum, Floats a, Floats b) { return fma(a, b, sum); }

  const AttentionArguments& call_;
  const AttentionItem& item_;
  const int kv_head_;
  const int count_;  // of queries: the item's rows times the query heads of a KV head
  int tiled_count_;
  int start_ = 1 << 30;  // of the first page that any row sees
  int end_ = 0;          // of the longest row's positions
  const AttentionRow* longest_ = nullptr;
  const Query* queries_[kCapacity];
  int starts_[kCapacity];
  int ends_[kCapacity];
  Weights weights_[kCapacity];
  Partial partials_[kCapacity];
  LatentValues<S> latent_values_;
  alignas(kCacheLine) char gathered_[S.blocks > 0 ? S.head_bytes() : 1];
};

}  // namespace hone::simd
