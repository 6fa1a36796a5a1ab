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

// Elements [index, index + 4) of the 16 that start at `at`.
FN Quad cache_quad(KvCache c, Address at, int index, int channel) {
  Words words = load_words(at + Address(index * element_bytes(c) / 16 * 16));
  if (c.bits == 32) return as_quad(words);
  if (c.bits == 16) return halves_quad(words[index % 8 / 2], words[index % 8 / 2 + 1]);
  uint bytes = own_nibbles(c, words[index / 4], channel);
  return Quad(float(int(bytes << 24) >> 24), float(int(bytes << 16) >> 24), float(int(bytes << 8) >> 24),
              float(int(bytes) >> 24));
}

FN void score_page(KvCache c, Address head) {
  int position = thread_index() % PAGE_TOKENS;
  int first_row = thread_index() / PAGE_TOKENS * SCORES_EACH;
  float scores[SCORES_EACH];
  FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) scores[r] = 0.0f;
  for (int channel = 0; channel < c.size; channel += 16) {
    FOR_UNROLLED (int i = 0; i < 16; i += 4) {
      Quad key = cache_quad(c, head + Address(key_offset(c, position, channel)), i, channel);
      FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) {
        scores[r] += dot(key, shared_quad(QUERIES_AT + ((first_row + r) * c.size + channel + i) * 4));
      }
    }
  }
  float scale = c.bits <= 8 ? load_float(head + Address(scales_at(c) + position * 4)) : 1.0f;
  FOR_UNROLLED (int r = 0; r < SCORES_EACH; ++r) {
    store_shared_float(SCORES_AT + ((first_row + r) * PAGE_TOKENS + position) * 4, scores[r] * scale);
  }
}

// Eight lanes take a row, whose token is the last of `seen` positions.
FN void softmax_page(KvCache c, Address head, int seen, INOUT(float) top, INOUT(float) total) {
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
    if (c.bits <= 8 && is_visible(c, first + i, seen))
      weight *= load_float(head + Address(scales_at(c) + (PAGE_TOKENS + first + i) * 4));
    store_shared_float(WEIGHTS_AT + (thread_index() * 8 + i) * 4, weight);
  }
  if (first == 0) store_shared_float(RESCALE_AT + thread_index() / 8 * 4, rescale);
}

struct ValueSums {
  float sums[CHANNELS_EACH][ROWS_EACH];
};

FN void sum_page(KvCache c, Address head, int written, INOUT(ValueSums) own) {
  int first_row = thread_index() / c.size * ROWS_EACH;
  FOR_UNROLLED (int k = 0; k < CHANNELS_EACH; ++k) {
    int channel = (k * THREADS + thread_index()) % c.size;
    FOR_UNROLLED (int r = 0; r < ROWS_EACH; ++r) own.sums[k][r] *= shared_float(RESCALE_AT + (first_row + r) * 4);
    for (int position = 0; position < min(written, PAGE_TOKENS); position += 16) {
      FOR_UNROLLED (int i = 0; i < 16; i += 4) {
        Quad values = cache_quad(c, head + Address(value_offset(c, position, channel)), i, channel);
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

FN void flash_attention(Attention job, int block) {
  KvCache c = job.cache;
  SplitRecord split = own_split(job);
  await_inputs();
  if (split.tokens == 0) return;
  int rows = split.tokens * job.group;
  for (int i = thread_index() * 4; i < QUERY_ROWS * c.size; i += THREADS * 4) {
    Address query = row_query(job, split, block, i / c.size);
    store_shared_quad(QUERIES_AT + i * 4, load_quad(query + Address(i % c.size * 4)) * query_scale(c, query));
  }
  barrier();

  ValueSums own = {};
  float top = NO_LOGIT;
  float total = 0.0f;
  bool has_row = thread_index() < QUERY_ROWS * 8;
  int own_row = thread_index() / 8;
  for (int page = split.first_page; page < split.last_page; ++page) {
    Address head = head_in_page(job, split, page, block);
    int before = split.position - page * PAGE_TOKENS;  // positions of the page before the first token
    c.reach = split.reach - page * PAGE_TOKENS;
    score_page(c, head);
    barrier();
    if (has_row) softmax_page(c, head, before + min(own_row, rows - 1) / job.group + 1, top, total);
    barrier();
    sum_page(c, head, visible_end(c, before + split.tokens), own);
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
