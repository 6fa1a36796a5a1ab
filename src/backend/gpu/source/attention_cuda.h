// Flash attention on NVIDIA's tensor cores, in integers if the cache is quantised. A warp holds all the sums of 8 or 16
// pairs of a token and a head (8 * BANDS) in its registers. If WIDE, the warps of a block take different rows through
// the same pages, and otherwise the same rows through different pages. STAGES pages lie in shared memory; with none,
// they are read directly.
//
// A sum does not care in which order its terms come. So any 16 bytes serve as a lane's part of two operands, and score
// tile j takes the positions that leave lane 4g + t with [16t, 16t + 16), just as it needs them for the values.
#pragma once

#include "kv_cache.h"

constexpr bool kQuantised = CACHE_BITS <= 8;
constexpr int kChunkChannels = kQuantised ? 64 : 32;
constexpr int kChunks = SIZE / kChunkChannels;
// With one band, an odd tile of sums lives in the unused half of the one before it.
constexpr bool kPairs = !kQuantised && BANDS == 1;
constexpr int kWarps = THREADS / 32;

// Shared memory holds the warps' maxima and totals, each lane's part of the queries, then the pages.
constexpr int kQueriesAt = WIDE ? 0 : kWarps * 16 * 8;
constexpr int kPagesAt = kQueriesAt + kChunks * THREADS * 32;

FN int quarter() { return lane_index() % 4; }

// One KV head of a page.
struct Head {
  Address global;
  int staged;

  // Kept apart, `fixed` goes into the instruction. Added first, every sum would take registers across the loop.
  FN Words words(uint own, uint fixed) const {
    return STAGES > 0 ? shared_words(staged + own + (kPagesAt + fixed)) : load_words(global + own + fixed);
  }

  // Calls use(i, words) for the words at each offset(i). Left to itself, the compiler may start each load from global
  // memory only when the one before it has been used.
  template <int kCount, class Offset, class Use>
  FN void for_each_words(uint own, Offset offset, Use use) const {
    constexpr int kTogether = STAGES > 0 ? 1 : WIDE || BANDS > 1 || kCount < 16 ? 8 : 16;
    FOR_UNROLLED (int first = 0; first < kCount; first += kTogether) {
      Words loaded[kTogether];
      FOR_UNROLLED (int i = 0; i < kTogether; ++i) loaded[i] = words(own, offset(first + i));
      if (STAGES == 0) sync_lanes();
      FOR_UNROLLED (int i = 0; i < kTogether; ++i) use(first + i, loaded[i]);
    }
  }
};

// Index h is for row lane / 4 + 8h.
struct Warp {
  float scale[2];
  float top[2];  // before the scale
  float total[2];
  Quad sums[SIZE / 8];
};

FN int query_operand_at(int chunk, int k) { return kQueriesAt + ((chunk * 2 + k) * THREADS + thread_index()) * 16; }

FN void stage_queries(Address upper_query, Address lower_query) {
  FOR_UNROLLED (int chunk = 0; chunk < kChunks; ++chunk) {
    const Words upper = load_words(upper_query + chunk * 64 + quarter() * 16);
    const Words lower = load_words(lower_query + chunk * 64 + quarter() * 16);
    store_shared_words(query_operand_at(chunk, 0), Words(upper[0], lower[0], upper[1], lower[1]));
    store_shared_words(query_operand_at(chunk, 1), Words(upper[2], lower[2], upper[3], lower[3]));
  }
}

FN Words channel_words(KvCache c, Words words, int channel) {
  FOR_UNROLLED (int i = 0; i < 4; ++i) words[i] = own_nibbles(c, words[i], channel);
  return words;
}

FN void score(KvCache c, Head head, float (&scores)[2][16]) {
  const int own = key_offset(c, lane_index() / 8 * 16 + lane_index() / 4 % 2, 0) + quarter() * 16;
  Words integers[8];
  Quad floats[8];
  FOR_UNROLLED (int j = 0; j < 8; ++j) {
    integers[j] = Words(kBiasBits);
    floats[j] = Quad(0.0f);
  }
  Words queries[2];
  const auto offset = [&](int i) { return key_offset(c, i % 8 * 2, i / 8 * kChunkChannels); };
  head.for_each_words<8 * kChunks>(own, offset, [&](int i, Words words) {
    const Words keys = channel_words(c, words, i / 8 * kChunkChannels);
    FOR_UNROLLED (int k = 0; k < 2; ++k) {
      if (i % 8 == 0) queries[k] = shared_words(query_operand_at(i / 8, k));
      if (kQuantised) mma_signed_bytes(integers[i % 8], queries[k], keys[2 * k], keys[2 * k + 1]);
      if (!kQuantised) mma_halves(floats[i % 8], queries[k], keys[2 * k], keys[2 * k + 1]);
    }
  });
  FOR_UNROLLED (int first = 0; first < 16; first += 4) {
    const Quad scales = kQuantised ? as_quad(head.words(quarter() * 64, scales_at(c) + first * 4)) : Quad(1.0f);
    const Quad offsets = scales * -kBias;
    FOR_UNROLLED (int n = 0; n < 4 * BANDS; ++n) {
      const int i = first + n % 4;
      const int element = n / 4 * 2 + i % 2;
      scores[n / 4][i] =
          kQuantised ? bits_float(integers[i / 2][element]) * scales[i % 4] + offsets[i % 4] : floats[i / 2][element];
    }
  }
}

// Online softmax: makes weights of the scores, and rescales the sums so far to the new maximum.
FN void softmax(Warp& warp, float (&scores)[2][16]) {
  float rescale[BANDS];
  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    float top = warp.top[h];
    FOR_UNROLLED (int i = 0; i < 16; ++i) top = max(top, scores[h][i]);
    top = team_max(top, 4);
    rescale[h] = power_of_two((warp.top[h] - top) * warp.scale[h]);
    warp.top[h] = top;
    warp.total[h] *= rescale[h];
    const float base = top == NO_LOGIT ? 0.0f : -top * warp.scale[h];
    FOR_UNROLLED (int i = 0; i < 16; ++i) {
      scores[h][i] = power_of_two(scores[h][i] * warp.scale[h] + base);
      warp.total[h] += scores[h][i];
    }
  }
  if (lanes_max(rescale[0] != 1.0f || rescale[BANDS - 1] != 1.0f) == 0) return;
  FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n)
    warp.sums[n] = warp.sums[n] * Quad(rescale[0], rescale[0], rescale[BANDS - 1], rescale[BANDS - 1]);
}

// Weights become bytes with a scale for each row and page, so a dominant key costs only its own page's tail.
FN void sum_bytes(KvCache c, Warp& warp, Head head, float (&weights)[2][16]) {
  float peak[2] = {1e-30f, 1e-30f};
  FOR_UNROLLED (int first = 0; first < 16; first += 4) {
    const Quad scales = as_quad(head.words(quarter() * 64, scales_at(c) + 4 * PAGE_TOKENS + first * 4));
    FOR_UNROLLED (int n = 0; n < 4 * BANDS; ++n) {
      float& weight = weights[n / 4][first + n % 4];
      weight = max(weight * scales[n % 4], 0.0f);  // 0 for the NaN that an unwritten scale may give
      peak[n / 4] = max(peak[n / 4], weight);
    }
  }
  Words operands[2] = {Words(0u), Words(0u)};
  float unit[2] = {};
  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    unit[h] = team_max(peak[h], 4) * (1.0f / 255.0f);
    const float inverse = 1.0f / unit[h];
    FOR_UNROLLED (int word = 0; word < 4; ++word) {
      Words bits;
      FOR_UNROLLED (int i = 0; i < 4; ++i) bits[i] = float_bits(weights[h][4 * word + i] * inverse + kBias);
      operands[word / 2][word % 2 * 2 + h] =
          permute(permute(bits[0], bits[1], 0x40), permute(bits[2], bits[3], 0x40), 0x5410);
    }
  }
  const auto offset = [&](int n) { return value_offset(c, 0, 8 * n); };
  head.for_each_words<SIZE / 8>(lane_index() * 16, offset, [&](int n, Words words) {
    const Words values = channel_words(c, words, 8 * n);
    Words sums(kBiasBits);
    mma_mixed_bytes(sums, operands[0], values[0], values[1]);
    mma_mixed_bytes(sums, operands[1], values[2], values[3]);
    warp.sums[n] = warp.sums[n] + (as_quad(sums) - Quad(kBias)) * Quad(unit[0], unit[0], unit[1], unit[1]);
  });
}

// Of this lane's 16 positions, those from `written` on may hold NaNs.
FN void sum_halves(KvCache c, Warp& warp, Head head, float (&weights)[2][16], int written) {
  FOR_UNROLLED (int first = 0; first < 16; first += 8) {
    Words operands[2] = {Words(0u), Words(0u)};
    Words mask;
    FOR_UNROLLED (int word = 0; word < 4; ++word) {
      const int i = first + 2 * word;
      FOR_UNROLLED (int h = 0; h < BANDS; ++h)
        operands[word / 2][word % 2 * 2 + h] = pack_halves(weights[h][i], weights[h][i + 1]);
      mask[word] = i + 1 < written ? ~0u : i < written ? 0xffffu : 0u;
    }
    const auto offset = [&](int n) { return value_offset(c, first, 8 * n); };
    head.for_each_words<SIZE / 8>(lane_index() * 32, offset, [&](int n, Words values) {
      const bool paired = kPairs && n % 2 == 1;
      FOR_UNROLLED (int k = 0; k < 2; ++k) {
        const Words rows = paired ? Words(0u, operands[k][0], 0u, operands[k][2]) : operands[k];
        mma_halves(warp.sums[n - paired], rows, values[2 * k] & mask[2 * k], values[2 * k + 1] & mask[2 * k + 1]);
      }
    });
  }
}

FN int own_row(int h) { return (WIDE ? subgroup_index() * 16 : 0) + lane_index() / 4 + 8 * h; }

// `before` positions of the page precede the split's first token.
FN void add_page(Attention job, Warp& warp, Head head, int before, int tokens) {
  KvCache c = job.cache;
  float scores[2][16];
  score(c, head, scores);
  const bool masked =
      visible_end(c, before) < PAGE_TOKENS || c.symmetric || (c.window > 0 && before + tokens > c.window);
  c.reach -= quarter() * 16;
  if (masked) {
    FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
      const int last = before + min(own_row(h) / job.group, tokens - 1) - quarter() * 16;
      FOR_UNROLLED (int i = 0; i < 16; ++i)
        scores[h][i] = is_visible(c, i, last + 1) ? scores[h][i] : bits_float(0xff800000);
    }
  }
  softmax(warp, scores);
  if (kQuantised) sum_bytes(c, warp, head, scores);
  if (!kQuantised) sum_halves(c, warp, head, scores, visible_end(c, before + tokens - quarter() * 16));
}

FN void stage_page(KvCache c, Address head, int at) {
  const uint own = thread_index() * 16;
  FOR_UNROLLED (uint first = 0; first < head_bytes(c); first += THREADS * 16) {
    const bool whole = first + THREADS * 16 <= head_bytes(c);
    if (whole || first + own < head_bytes(c)) copy_to_shared(at + own + (kPagesAt + first), head + own + first);
  }
}

FN void prefetch_page(KvCache c, Address head) {
  if (PREFETCH_STRIDE == 0) return;
  FOR_ROLLED (int at = lane_index() * PREFETCH_STRIDE; at < head_bytes(c); at += 32 * PREFETCH_STRIDE)
    prefetch(head + at);
}

FN void store_rows(Attention job, SplitRecord split, int block, const Warp& warp) {
  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    const int row = own_row(h);
    if (row >= split.tokens * job.group) continue;
    const Address partial = row_partial(job, split, block, row);
    if (quarter() == 0) store_pair(partial + SIZE * 4, Pair(float_bits(warp.top[h]), float_bits(warp.total[h])));
    FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n) {
      store_pair(partial + n * 32 + quarter() * 8,
                 Pair(float_bits(warp.sums[n][2 * h]), float_bits(warp.sums[n][2 * h + 1])));
    }
  }
}

// Adds up the warps' results for the same rows, 64 channels at a time.
FN void merge_warps(Attention job, SplitRecord split, int block, const Warp& warp) {
  constexpr int kSumsAt = kQueriesAt;
  constexpr int kRowBytes = 72 * 4;
  const int rows = split.tokens * job.group;
  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    const int at = (subgroup_index() * 16 + lane_index() / 4 + 8 * h) * 8;
    if (quarter() == 0) store_shared_pair(at, Pair(float_bits(warp.top[h]), float_bits(warp.total[h])));
  }
  barrier();
  float factor[2];
  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    const int row = lane_index() / 4 + 8 * h;
    float top = NO_LOGIT;
    float total = 0.0f;
    FOR_UNROLLED (int other = 0; other < kWarps; ++other) top = max(top, shared_float((other * 16 + row) * 8));
    FOR_UNROLLED (int other = 0; other < kWarps; ++other) {
      const Pair stats = shared_pair((other * 16 + row) * 8);
      total += bits_float(stats[1]) * power_of_two(bits_float(stats[0]) - top);
    }
    factor[h] = power_of_two(warp.top[h] - top);
    if (subgroup_index() == 0 && quarter() == 0 && row < rows) {
      store_pair(row_partial(job, split, block, row) + SIZE * 4, Pair(float_bits(top), float_bits(total)));
    }
  }
  FOR_UNROLLED (int first = 0; first < SIZE / 8; first += 8) {
    FOR_UNROLLED (int i = 0; i < 8 * BANDS; ++i) {
      const int row = lane_index() / 4 + i / 8 * 8;
      const Quad sums = warp.sums[first + i % 8] * factor[i / 8];
      const int at = kSumsAt + (subgroup_index() * 16 + row) * kRowBytes + i % 8 * 32 + quarter() * 8;
      if (row < rows) store_shared_pair(at, Pair(float_bits(sums[i / 8 * 2]), float_bits(sums[i / 8 * 2 + 1])));
    }
    barrier();
    for (int i = thread_index(); i < rows * 16; i += THREADS) {
      Quad sums(0.0f);
      FOR_UNROLLED (int other = 0; other < kWarps; ++other) {
        sums = sums + shared_quad(kSumsAt + (other * 16 + i / 16) * kRowBytes + i % 16 * 16);
      }
      store_quad(row_partial(job, split, block, i / 16) + first * 32 + i % 16 * 16, sums);
    }
    barrier();
  }
}

FN void flash_attention(Attention job, int block) {
  const KvCache c = job.cache;
  const SplitRecord split = own_split(job);
  const int first_page = split.first_page + (WIDE ? 0 : subgroup_index());
  if (!WIDE && first_page < split.last_page) prefetch_page(c, head_in_page(job, split, first_page, block));
  await_inputs();
  if (split.tokens == 0) return;

  Warp warp;
  Address queries[2];
  FOR_UNROLLED (int h = 0; h < 2; ++h) {
    queries[h] = row_query(job, split, block, own_row(h));
    warp.scale[h] = query_scale(c, queries[h]);
    warp.top[h] = NO_LOGIT;
    warp.total[h] = 0.0f;
  }
  stage_queries(queries[0], queries[1]);
  FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n) warp.sums[n] = Quad(0.0f);

  if (STAGES == 2) stage_page(c, head_in_page(job, split, first_page, block), first_page % 2 * head_bytes(c));
  FOR_ROLLED (int page = first_page; page < split.last_page; page += WIDE ? 1 : kWarps) {
    const Head head{STAGES == 2 ? 0 : head_in_page(job, split, page, block),
                    STAGES == 2 ? page % 2 * head_bytes(c) : 0};
    if (STAGES == 1) {
      barrier();
      stage_page(c, head.global, 0);
    }
    if (STAGES > 0) {
      await_copies();
      barrier();
    }
    if (STAGES == 2 && page + 1 < split.last_page) {
      stage_page(c, head_in_page(job, split, page + 1, block), head_bytes(c) - head.staged);
    }
    sync_lanes();  // or the compiler would hoist the queries into registers that it does not have
    job.cache.reach = split.reach - page * PAGE_TOKENS;
    add_page(job, warp, head, split.position - page * PAGE_TOKENS, split.tokens);
  }

  FOR_UNROLLED (int h = 0; h < BANDS; ++h) {
    warp.total[h] = team_sum(warp.total[h], 4);
    if (warp.top[h] != NO_LOGIT) warp.top[h] *= warp.scale[h];
  }
  FOR_UNROLLED (int n = 1; kPairs && n < SIZE / 8; n += 2) {
    warp.sums[n] = Quad(warp.sums[n - 1][2], warp.sums[n - 1][3], 0.0f, 0.0f);
  }
  // Read again, to spare the loop some registers.
  if (!WIDE) merge_warps(job, own_split(job), block, warp);
  if (WIDE) store_rows(job, own_split(job), block, warp);
}
