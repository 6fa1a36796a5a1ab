// Flash attention in floats, for any device and cache type. A block takes QUERY_ROWS pairs of a token and a head
// through a split's pages. For each page a thread first scores one position, then helps with one row's softmax, then
// sums CHANNELS_EACH channels of the values for ROWS_EACH rows.
#pragma once

#include "kv_cache.h"

#define SCORES_AT 0
#define WEIGHTS_AT (QUERY_ROWS * PAGE_TOKENS * 4)
#define RESCALE_AT (2 * WEIGHTS_AT)
#define QUERIES_AT (RESCALE_AT + QUERY_ROWS * 4)
#define SCORES_EACH (QUERY_ROWS * PAGE_TOKENS / THREADS)

// Sparse attention takes its selected blocks for the whole context. Shared memory then has 16 bytes for each block of
// the page at hand: its head in the KV cache, and its first position there.
struct Place {
  Address head;
  int position;
};

FN int rope_queries_at(Attention job) { return QUERIES_AT + QUERY_ROWS * job.cache.size * 4; }
FN int blocks_at(Attention job) { return rope_queries_at(job); }

FN Place place_of(Attention job, Address head, int position) {
  Place place = {head, position};
  if (job.blocks == 0) return place;
  Words found = shared_words(blocks_at(job) + position / BLOCK_POSITIONS * 16);
  place.head = as_address(found[0], found[1]);
  place.position = int(found[2]) + position % BLOCK_POSITIONS;
  return place;
}

FN void find_blocks(Attention job, SplitRecord split, int page, int block, int seen) {
  barrier();
  if (thread_index() < PAGE_TOKENS / BLOCK_POSITIONS) {
    int index = min(page * PAGE_TOKENS + thread_index() * BLOCK_POSITIONS, seen - 1) / BLOCK_POSITIONS;
    uint position =
        load_word(job.selected + Address((split.row * (job.blocks + 1) + index) * 4)) * uint(BLOCK_POSITIONS);
    Address head = head_in_page(job, split, int(position) / PAGE_TOKENS, block);
    store_shared_words(blocks_at(job) + thread_index() * 16,
                       Words(uint(head), uint(head >> 32), position % uint(PAGE_TOKENS), 0u));
  }
  barrier();
}

// Of one channel, at four positions.
FN Quad value_quad(KvCache c, Place place, int channel) {
  if (!c.keys_only)
    return cache_quad(c, place.head + Address(value_offset(c, place.position / 16 * 16, channel)), place.position % 16,
                      channel);
  Quad values = Quad(0.0f);
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    int at = key_offset(c, place.position + i, channel);
    uint word = load_word(place.head + Address(at / 4 * 4)) >> (at % 4 * 8);
    values[i] = c.bits == 32 ? bits_float(word) : c.bits == 16 ? low_half(word) : float(int(word << 24) >> 24);
  }
  return values;
}

// With `adding`, to the scores that are there.
FN void score_page(KvCache c, Place place, int queries_at, bool adding) {
  Address head = place.head;
  int position = place.position;
  int first_row = thread_index() / PAGE_TOKENS * SCORES_EACH;
  float scores[SCORES_EACH];
  FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) scores[r] = 0.0f;
  for (int channel = 0; channel < c.size; channel += 16) {
    FOR_UNROLLED (int i = 0; i < 16; i += 4) {
      Quad key = cache_quad(c, head + Address(key_offset(c, position, channel)), i, channel);
      FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) {
        scores[r] += dot(key, shared_quad(queries_at + ((first_row + r) * c.size + channel + i) * 4));
      }
    }
  }
  float scale = c.bits <= 8 ? load_float(head + Address(scales_at(c) + position * 4)) : 1.0f;
  FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) {
    int at = SCORES_AT + ((first_row + r) * PAGE_TOKENS + thread_index() % PAGE_TOKENS) * 4;
    store_shared_float(at, scores[r] * scale + (adding ? shared_float(at) : 0.0f));
  }
}

// Eight lanes take a row, whose token is the last of `seen` positions.
FN void softmax_page(Attention job, KvCache c, Address head, int seen, INOUT(float) top, INOUT(float) total) {
  int first = thread_index() % 8 * 8;
  float scores[8];
  float new_top = top;
  FOR_UNROLLED (int i = 0; i < 8; ++i) {
    scores[i] = is_visible(c, first + i, seen) ? shared_float(SCORES_AT + (thread_index() * 8 + i) * 4) : NO_LOGIT;
    new_top = max(new_top, scores[i]);
  }
  new_top = team_max(new_top, 8);
  float rescale = power_of_two(top - new_top);
  top = new_top;
  total *= rescale;
  FOR_UNROLLED (int i = 0; i < 8; ++i) {
    float weight = is_visible(c, first + i, seen) ? power_of_two(scores[i] - top) : 0.0f;
    total += weight;
    Place place = place_of(job, head, first + i);
    if (c.bits <= 8 && is_visible(c, first + i, seen))
      weight *= load_float(place.head + Address(scales_at(c) + ((c.keys_only ? 0 : PAGE_TOKENS) + place.position) * 4));
    store_shared_float(WEIGHTS_AT + (thread_index() * 8 + i) * 4, weight);
  }
  if (first == 0) store_shared_float(RESCALE_AT + thread_index() / 8 * 4, rescale);
}

struct ValueSums {
  float sums[CHANNELS_EACH][ROWS_EACH];
};

FN void sum_page(Attention job, KvCache c, Address head, int written, INOUT(ValueSums) own) {
  int first_row = thread_index() / c.size * ROWS_EACH;
  FOR_UNROLLED (int k = 0; k < CHANNELS_EACH; ++k) {
    int channel = (k * THREADS + thread_index()) % c.size;
    FOR_UNROLLED (int r = 0; r < ROWS_EACH; ++r) own.sums[k][r] *= shared_float(RESCALE_AT + (first_row + r) * 4);
    for (int position = 0; position < min(written, PAGE_TOKENS); position += 16) {
      FOR_UNROLLED (int i = 0; i < 16; i += 4) {
        Quad values = value_quad(c, place_of(job, head, position + i), channel);
        FOR_UNROLLED (int j = 0; j < 4; ++j) {
          if (c.bits > 8 && position + i + j >= written) values[j] = 0.0f;
        }
        FOR_UNROLLED (int r = 0; r < ROWS_EACH; ++r) {
          own.sums[k][r] += dot(values, shared_quad(WEIGHTS_AT + ((first_row + r) * PAGE_TOKENS + position + i) * 4));
        }
      }
    }
  }
}

FN void stage_queries(Attention job, SplitRecord split, int block, int at) {
  int size = job.cache.size;
  for (int i = thread_index() * 4; i < QUERY_ROWS * size; i += THREADS * 4) {
    Address query = row_query(job, split, block, i / size);
    store_shared_quad(at + i * 4, load_quad(query + Address(i % size * 4)) * query_scale(job.cache, query));
  }
}

FN void flash_attention(Attention job, int block) {
  KvCache c = job.cache;
  SplitRecord split = own_split(job);
  await_inputs();
  if (split.tokens == 0) return;
  int rows = split.tokens * job.group;
  Attention rope = job;
  rope.cache = job.rope;
  rope.queries = job.rope_queries;
  stage_queries(job, split, block, QUERIES_AT);
  if (c.keys_only) stage_queries(rope, split, block, rope_queries_at(job));
  int position = split.position;
  if (job.blocks > 0) position = min(position, job.blocks * BLOCK_POSITIONS + (position + 1) % BLOCK_POSITIONS - 1);
  barrier();

  ValueSums own = {};
  float top = NO_LOGIT;
  float total = 0.0f;
  bool has_row = thread_index() < QUERY_ROWS * 8;
  int own_row = thread_index() / 8;
  for (int page = split.first_page; page < split.last_page; ++page) {
    Address head = head_in_page(job, split, page, block);
    int before = position - page * PAGE_TOKENS;  // positions of the page before the first token
    c.reach = split.reach - page * PAGE_TOKENS;
    if (job.blocks > 0) find_blocks(job, split, page, block, position + 1);
    score_page(c, place_of(job, head, thread_index() % PAGE_TOKENS), QUERIES_AT, false);
    if (c.keys_only) {
      Place place = {head_in_page(rope, split, page, block), thread_index() % PAGE_TOKENS};
      score_page(job.rope, place, rope_queries_at(job), true);
    }
    barrier();
    if (has_row) softmax_page(job, c, head, before + min(own_row, rows - 1) / job.group + 1, top, total);
    barrier();
    sum_page(job, c, head, visible_end(c, before + split.tokens), own);
  }

  if (has_row) total = team_sum(total, 8);
  if (has_row && own_row < rows && thread_index() % 8 == 0) {
    store_pair(row_partial(job, split, block, own_row) + Address(c.size * 4), Pair(float_bits(top), float_bits(total)));
  }
  FOR_UNROLLED (int i = 0; i < CHANNELS_EACH * ROWS_EACH; ++i) {
    int row = thread_index() / c.size * ROWS_EACH + i % ROWS_EACH;
    Address partial = row_partial(job, split, block, row);
    int channel = (i / ROWS_EACH * THREADS + thread_index()) % c.size;
    if (row < rows) store_float(partial + Address(channel * 4), own.sums[i / ROWS_EACH][i % ROWS_EACH]);
  }
}
