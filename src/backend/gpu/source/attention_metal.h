// Flash attention on Apple's GPUs. Each subgroup takes 8 pairs of a token and a head through the pages by itself: its
// lanes load their parts of the tiles straight from the KV cache, so a page takes no barrier. If WIDE, the subgroups of
// a block take different rows through the same pages, and otherwise the same rows through different pages.
//
// Everything is transposed, so that the cache is always the left side and a lane's sums all belong to two rows:
//
//   scores[position][row] = keys[position][:] . queries[:][row]
//   sums[channel][row] += values[channel][:] . weights[:][row]
//
// A sum does not care in which order its terms come. So any 16 bytes serve as a lane's part of several tiles.
#pragma once

#include "kv_cache.h"

#define QUANTISED (CACHE_BITS <= 8)
#define PIECE_ELEMENTS (QUANTISED ? 16 : 8)  // in 16 bytes
#define SUBGROUPS (THREADS / LANES)
#define TOP_WEIGHT 12.0f  // as a base-2 logarithm; it keeps small weights within the range of halves

// Which of a piece's elements is element e of a lane's pair in tile j.
FN int piece_element(int j, int e) { return QUANTISED ? j / 2 * 4 + j % 2 + 2 * e : 2 * j + e; }
FN int quarter() { return tile_column() / 2; }

// Of tile j of the scores, the position in this lane's row. That is where the values' tile j has it.
FN int own_position(int j) { return tile_row() / 2 * 16 + piece_element(j, tile_row() % 2); }

FN LeftTile cache_tile(KvCache c, Words piece, int j, int channel) {
  if (!QUANTISED) return tile_of(as_type<half2>(uint(piece[j])));
  Pair halves = raised_halves(own_nibbles(c, piece[j / 2], channel) ^ 0x80808080u);
  return tile_of(as_type<half2>(uint(halves[j % 2])) - half2(half(1152)));
}

// Index e is for row tile_column() + e.
struct Rows {
  float scale[2];
  float top[2];
  float total[2];
  SumTile sums[SIZE / 8];
};

FN int own_row(int e) { return (WIDE ? subgroup_index() * 8 : 0) + tile_column() + e; }

// Each lane keeps its part of the queries' tiles in shared memory, four tiles to 16 bytes.
FN int queries_at(int tile) { return (tile / 4 * THREADS + thread_index()) * 16 + tile % 4 * 4; }

FN void stage_queries(Address first, Address second) {
  FOR_ROLLED (int tile = 0; tile < SIZE / 8; ++tile) {
    int tiles = PIECE_ELEMENTS / 2;
    int channel = (tile / tiles * 4 + tile_row() / 2) * PIECE_ELEMENTS + piece_element(tile % tiles, tile_row() % 2);
    Address offset = Address(2 * channel);
    store_shared_word(queries_at(tile), load_short(first + offset) | load_short(second + offset) << 16);
  }
}

struct Scores {
  SumTile tiles[8];
};

FN void score(KvCache c, Address head, INOUT(Scores) scores) {
  FOR_UNROLLED (int j = 0; j < 8; ++j) scores.tiles[j] = zero_tile();
  FOR_ROLLED (int channel = 0; channel < SIZE; channel += 4 * PIECE_ELEMENTS) {
    RightTile queries[PIECE_ELEMENTS / 2];
    FOR_UNROLLED (int k = 0; k < PIECE_ELEMENTS / 2; k += 4) {
      Words four = shared_words(queries_at(channel / 8 + k));
      FOR_UNROLLED (int i = 0; i < 4; ++i) queries[k + i] = tile_of(as_type<half2>(uint(four[i])));
    }
    FOR_UNROLLED (int j = 0; j < 8; ++j) {
      Words piece = load_words(head + Address(key_offset(c, own_position(j), channel) + quarter() * 16));
      FOR_UNROLLED (int k = 0; k < PIECE_ELEMENTS / 2; ++k)
        multiply_tiles(scores.tiles[j], cache_tile(c, piece, k, channel), queries[k]);
    }
  }
}

// Over the lanes that hold a column of a tile.
FN float column_max(float x) {
  x = max(x, shuffle(x, 2));
  x = max(x, shuffle(x, 4));
  return max(x, shuffle(x, 16));
}

FN float column_sum(float x) {
  x += shuffle(x, 2);
  x += shuffle(x, 4);
  return x + shuffle(x, 16);
}

FN void scale_sums(INOUT(Rows) rows, float first, float second) {
  FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n) {
    rows.sums[n].thread_elements()[0] *= first;
    rows.sums[n].thread_elements()[1] *= second;
  }
}

struct Weights {
  RightTile tiles[8];
};

// Online softmax. `before` positions of the page precede the split's first token. A value's scale joins its weight as a
// logarithm, so halves hold the weights whatever the values' size.
FN Weights softmax(Attention job, Address head, INOUT(Rows) rows, INOUT(Scores) scores, int before, int tokens) {
  KvCache c = job.cache;
  float logits[8][2];
  float inverses[8];
  float top[2] = {rows.top[0], rows.top[1]};
  FOR_UNROLLED (int j = 0; j < 8; ++j) {
    int position = own_position(j);
    bool scaled = QUANTISED && position < visible_end(c, before + tokens);
    float key_scale = scaled ? load_float(head + Address(scales_at(c) + 4 * position)) : 1.0f;
    float value_scale = scaled ? load_float(head + Address(scales_at(c) + 4 * (PAGE_TOKENS + position))) : 1.0f;
    float shift = QUANTISED ? log(value_scale) * LOG2_E : 0.0f;
    inverses[j] = 1.0f / value_scale;
    FOR_UNROLLED (int e = 0; e < 2; ++e) {
      float logit = scores.tiles[j].thread_elements()[e] * (rows.scale[e] * key_scale) + shift;
      logits[j][e] =
          is_visible(c, position, before + min(own_row(e) / job.group + 1, tokens)) ? logit : 2.0f * NO_LOGIT;
      top[e] = max(top[e], logits[j][e] - TOP_WEIGHT);
    }
  }
  float rescale[2];
  FOR_UNROLLED (int e = 0; e < 2; ++e) {
    top[e] = column_max(top[e]);
    rescale[e] = power_of_two(rows.top[e] - top[e]);
    rows.top[e] = top[e];
    rows.total[e] *= rescale[e];
  }
  if (lanes_max(rescale[0] != 1.0f || rescale[1] != 1.0f ? 1u : 0u) != 0u) scale_sums(rows, rescale[0], rescale[1]);

  Weights weights;
  FOR_UNROLLED (int j = 0; j < 8; ++j) {
    float first = power_of_two(logits[j][0] - top[0]);
    float second = power_of_two(logits[j][1] - top[1]);
    rows.total[0] += first * inverses[j];
    rows.total[1] += second * inverses[j];
    weights.tiles[j] = tile_of(half2(half(first), half(second)));
  }
  return weights;
}

// Halves at the positions from `written` on may be NaNs, and become zeros.
FN void sum_values(KvCache c, Address head, INOUT(Rows) rows, Weights weights, int written) {
  FOR_UNROLLED (int first = 0; first < 16; first += PIECE_ELEMENTS) {
    int position = quarter() * 16 + first;
    Words mask = Words(0xffffffffu);
    FOR_UNROLLED (int i = 0; i < 4 && !QUANTISED; ++i) {
      int left = written - position - 2 * i;
      mask[i] = left > 1 ? 0xffffffffu : left == 1 ? 0xffffu : 0u;
    }
    FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n) {
      Words piece = load_words(head + Address(value_offset(c, position, 8 * n + tile_row()))) & mask;
      FOR_UNROLLED (int j = 0; j < PIECE_ELEMENTS / 2; ++j)
        multiply_tiles(rows.sums[n], cache_tile(c, piece, j, 8 * n), weights.tiles[first / 2 + j]);
    }
  }
}

FN void store_rows(Attention job, SplitRecord split, int block, INOUT(Rows) rows) {
  FOR_UNROLLED (int e = 0; e < 2; ++e) {
    if (own_row(e) >= split.tokens * job.group) continue;
    Address partial = row_partial(job, split, block, own_row(e));
    if (tile_row() == 0)
      store_pair(partial + Address(SIZE * 4), Pair(float_bits(rows.top[e]), float_bits(rows.total[e])));
    FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n)
      store_float(partial + Address((8 * n + tile_row()) * 4), rows.sums[n].thread_elements()[e]);
  }
}

// Adds the other subgroups' results to the first one's. They pass through the room that the queries had.
FN void merge_subgroups(INOUT(Rows) rows) {
  barrier();
  store_shared_quad(thread_index() * 16, Quad(rows.top[0], rows.top[1], rows.total[0], rows.total[1]));
  barrier();
  float factor[2];
  FOR_UNROLLED (int e = 0; e < 2; ++e) {
    float top = NO_LOGIT;
    FOR_UNROLLED (int other = 0; other < SUBGROUPS; ++other)
      top = max(top, shared_float((other * LANES + lane_index()) * 16 + 4 * e));
    factor[e] = power_of_two(rows.top[e] - top);
    rows.top[e] = top;
    rows.total[e] = 0.0f;
    FOR_UNROLLED (int other = 0; other < SUBGROUPS; ++other) {
      Quad stats = shared_quad((other * LANES + lane_index()) * 16);
      rows.total[e] += stats[2 + e] * power_of_two(stats[e] - top);
    }
  }
  scale_sums(rows, factor[0], factor[1]);
  FOR_UNROLLED (int first = 0; first < SIZE / 8; first += SIZE / 16) {
    barrier();
    FOR_UNROLLED (int n = 0; n < SIZE / 16; ++n) {
      store_shared_pair((n * THREADS + thread_index()) * 8,
                        Pair(float_bits(rows.sums[first + n].thread_elements()[0]),
                             float_bits(rows.sums[first + n].thread_elements()[1])));
    }
    barrier();
    if (subgroup_index() != 0) continue;
    FOR_UNROLLED (int n = 0; n < SIZE / 16; ++n) {
      FOR_UNROLLED (int other = 1; other < SUBGROUPS; ++other) {
        Pair sums = shared_pair((n * THREADS + other * LANES + lane_index()) * 8);
        rows.sums[first + n].thread_elements()[0] += bits_float(sums[0]);
        rows.sums[first + n].thread_elements()[1] += bits_float(sums[1]);
      }
    }
  }
}

FN void flash_attention(Attention job, int block) {
  KvCache c = job.cache;
  SplitRecord split = own_split(job);
  await_inputs();
  if ((WIDE ? subgroup_index() * 8 : 0) >= split.tokens * job.group) return;

  Rows rows;
  Address queries[2];
  FOR_UNROLLED (int e = 0; e < 2; ++e) {
    queries[e] = row_query(job, split, block, own_row(e));
    rows.scale[e] = query_scale(c, queries[e]);
    rows.top[e] = NO_LOGIT;
    rows.total[e] = 0.0f;
  }
  stage_queries(queries[0], queries[1]);
  FOR_UNROLLED (int n = 0; n < SIZE / 8; ++n) rows.sums[n] = zero_tile();

  int first_page = split.first_page + (WIDE ? 0 : subgroup_index());
  FOR_ROLLED (int page = first_page; page < split.last_page; page += WIDE ? 1 : SUBGROUPS) {
    Address head = head_in_page(job, split, page, block);
    int before = split.position - page * PAGE_TOKENS;
    job.cache.reach = split.reach - page * PAGE_TOKENS;
    Scores scores;
    score(c, head, scores);
    sum_values(c, head, rows, softmax(job, head, rows, scores, before, split.tokens),
               visible_end(job.cache, before + split.tokens));
  }

  FOR_UNROLLED (int e = 0; e < 2; ++e) rows.total[e] = column_sum(rows.total[e]);
  if (!WIDE) merge_subgroups(rows);
  if (WIDE || subgroup_index() == 0) store_rows(job, split, block, rows);
}
