// The launches around flash attention. store_kv packs the queries, and writes the keys and values to the KV cache.
// merge combines each token's split-KV results.
#pragma once

#include "kv_cache.h"
#include "rows.h"

#define QUERIES 0
#define KEYS 1
#define VALUES 2

struct StoreKv {
  KvCache cache;
  int role;
  Row row;  // any norm and RoPE are of one head
  float scale;
  Address queries;
  Address tokens;
};

// Four elements, next to each other or `stride` bytes apart.
FN void store_elements(Address at, int stride, int bits, Quad x, uint bytes) {
  Pair halves = quad_halves(x);
  if (stride == 0 && bits == 32) store_quad(at, x);
  if (stride == 0 && bits == 16) store_pair(at, halves);
  if (stride == 0 && bits <= 8) store_word(at, bytes);
  if (stride == 0) return;
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    if (bits == 32) store_float(at + Address(i * stride), x[i]);
    if (bits == 16) store_short(at + Address(i * stride), halves[i / 2] >> (i % 2 * 16) & 0xffffu);
    if (bits <= 8) store_byte(at + Address(i * stride), bytes >> (i * 8) & 255u);
  }
}

FN void store_kv(StoreKv job, int block) {
  KvCache c = job.cache;
  int team = c.size / 4;
  int head = block * (THREADS / team) + thread_index() / team;
  int channel = thread_index() % team * 4;
  bool wanted = head < (job.role == QUERIES ? c.heads : c.kv_heads);
  TokenRecord token = load_token(job.tokens, block_y());
  if (job.row.normed) prefetch(job.row.weight + Address(channel % c.head_size * 4));
  await_inputs();

  float squares = 0.0f;
  Quad x = Quad(0.0f);
  if (wanted && channel < c.head_size) x = unscaled_quad(job.row, block_y(), head * c.head_size + channel, squares);
  x = x * norm_scale(job.row, squares);
  if (c.bits <= 8) x = hadamard(c.size, x);

  int bits = job.role == QUERIES ? c.query_bits : c.bits;
  float scale = 1.0f;
  uint bytes = 0u;
  if (bits <= 8) {
    scale = (max(team_max(largest_size(x), team), 1e-15f) + dot(x, Quad(0.0f))) / (bits == 8 ? 127.0f : 7.0f);
    bytes = quad_bytes(x * (1.0f / scale));
  }
  if (bits == 4) {
    bytes = (bytes & 0x0f0f0f0fu) | (quad_bytes(exchange(x, team / 2) * (1.0f / scale)) << 4 & 0xf0f0f0f0u);
    scale *= 0.0625f;
    wanted = wanted && channel < c.size / 2;
  }
  if (!wanted) return;

  if (job.role == QUERIES) {
    Address query = query_at(c, job.queries, block_y(), head);
    store_elements(query + Address(channel * bits / 8), 0, bits, x, bytes);
    scale *= job.scale * LOG2_E / float(c.bits <= 8 ? c.size : 1);
    if (channel == 0) store_float(query + Address(c.size * bits / 8), scale);
    return;
  }
  Address stored = head_in(c, token.page, head);
  if (job.role == KEYS) store_elements(stored + Address(key_offset(c, token.place, channel)), 0, bits, x, bytes);
  if (job.role == VALUES) {
    store_elements(stored + Address(value_offset(c, token.place, channel)), PAGE_TOKENS * element_bytes(c), bits, x,
                   bytes);
  }
  if (bits <= 8 && channel == 0) {
    store_float(stored + Address(scales_at(c) + ((job.role - KEYS) * PAGE_TOKENS + token.place) * 4), scale);
  }
}

struct Merge {
  int first_y;
  KvCache cache;
  int ways;  // teams that divide one head's splits between them
  Address tokens;
  Address partials;
  bool has_sinks;
  Address sinks;
  Packed result;
};

struct Partial {
  Quad sums;
  float top;
  float total;
};

FN void merge_partial(INOUT(Partial) merged, Quad sums, Pair stats) {
  float top = max(merged.top, bits_float(stats[0]));
  float rescale = power_of_two(merged.top - top);
  float added = power_of_two(bits_float(stats[0]) - top);
  merged.sums = merged.sums * rescale + sums * added;
  merged.total = merged.total * rescale + bits_float(stats[1]) * added;
  merged.top = top;
}

FN void merge(Merge job, int block) {
  KvCache c = job.cache;
  int team = c.size / 4;
  int way = thread_index() / team % job.ways;
  int head = block * (THREADS / team / job.ways) + thread_index() / team / job.ways;
  int channel = thread_index() % team * 4;
  int row = job.first_y + block_y();
  TokenRecord token = load_token(job.tokens, row);
  await_inputs();

  Partial merged = {Quad(0.0f), NO_LOGIT, 0.0f};
  if (job.has_sinks && way == 0 && head < c.heads) {
    merged.top = load_float(job.sinks + Address(head * 4)) * LOG2_E;
    merged.total = 1.0f;
  }
  for (int first = way; first < token.splits && head < c.heads; first += 4 * job.ways) {
    Quad sums[4];
    Pair stats[4];
    FOR_UNROLLED (int i = 0; i < 4; ++i) {
      Address partial = partial_at(c, job.partials, token.slot + (first + i * job.ways) * token.slot_stride, head);
      bool exists = first + i * job.ways < token.splits;
      sums[i] = exists ? load_quad(partial + Address(channel * 4)) : Quad(0.0f);
      stats[i] = exists ? load_pair(partial + Address(c.size * 4)) : Pair(float_bits(NO_LOGIT), 0u);
    }
    FOR_UNROLLED (int i = 0; i < 4; ++i) merge_partial(merged, sums[i], stats[i]);
  }
  if (job.ways > 1) {
    int stats_at = FREE_SHARED + THREADS * 16;
    store_shared_quad(FREE_SHARED + thread_index() * 16, merged.sums);
    if (channel == 0)
      store_shared_pair(stats_at + thread_index() / team * 8, Pair(float_bits(merged.top), float_bits(merged.total)));
    barrier();
    for (int other = 1; other < job.ways && way == 0; ++other) {
      merge_partial(merged, shared_quad(FREE_SHARED + (thread_index() + other * team) * 16),
                    shared_pair(stats_at + (thread_index() / team + other) * 8));
    }
    barrier();
  }
  Quad x = merged.sums * (1.0f / max(merged.total, 1e-30f));
  if (c.bits <= 8) x = hadamard(c.size, x) * (1.0f / float(c.size));
  put_quad(job.result, row, head * c.head_size + channel, x, way == 0 && head < c.heads && channel < c.head_size);
}
