// How attention's operands are stored. In a page, each key head has
//
//   keys    [bytes of a key / 64][position][64 bytes]
//   values  [channel][position]
//   scales  [position] for the keys, then for the values, if they are quantised
//
// so that 16 bytes are a lane's part of a tensor-core operand. Quantised heads are turned by a Hadamard matrix first,
// which spreads a few large channels over all. In four bits, channel c + size / 2 is the high nibble of channel c's
// byte; either is read as the top of a signed byte.
#pragma once

#include "tables.h"

struct Cache {
  int heads;
  int kv_heads;
  int head_size;
  int size;  // padded with zeros to a power of two
  int bits;
  int query_bits;  // 8, 16 or 32
  int at;          // bytes into a page
  int window;      // or 0
};

// Whether a token sees a position of a page, given the one after its own.
FN bool in_sight(Cache c, int position, int end) {
  return position < end && (c.window == 0 || position >= end - c.window);
}

FN int element_bytes(Cache c) { return max(c.bits / 8, 1); }
FN int values_at(Cache c) { return PAGE_TOKENS * c.size * c.bits / 8; }
FN int scales_at(Cache c) { return 2 * values_at(c); }
FN int head_bytes(Cache c) { return scales_at(c) + (c.bits <= 8 ? 8 * PAGE_TOKENS : 0); }
FN int stored_channel(Cache c, int channel) { return c.bits == 4 ? channel % (c.size / 2) : channel; }
FN Address head_in(Cache c, Address page, int kv_head) { return page + Address(c.at + kv_head * head_bytes(c)); }

FN int key_offset(Cache c, int position, int channel) {
  int byte_index = stored_channel(c, channel) * element_bytes(c);
  return byte_index / 64 * (64 * PAGE_TOKENS) + position * 64 + byte_index % 64;
}

FN int value_offset(Cache c, int position, int channel) {
  return values_at(c) + (stored_channel(c, channel) * PAGE_TOKENS + position) * element_bytes(c);
}

// What a word of the cache holds of a channel.
FN uint own_nibbles(Cache c, uint word, int channel) {
  return c.bits != 4 ? word : (channel < c.size / 2 ? word << 4 : word) & 0xf0f0f0f0u;
}

// A query is its elements, then a quad that starts with the scale from its matmuls to base-2 logits.
FN Address query_at(Cache c, Address queries, int token, int head) {
  return queries + Address(token * c.heads + head) * Address(c.size * c.query_bits / 8 + 16);
}
FN float query_scale(Cache c, Address query) { return load_float(query + Address(c.size * c.query_bits / 8)); }

// A split's result for one head is a weighted sum of values, then a quad that starts with the base-2 logit whose
// weight is 1, and the sum of the weights.
FN Address partial_at(Cache c, Address partials, int slot, int head) {
  return partials + Address(slot * c.heads + head) * Address(c.size * 4 + 16);
}

#define NO_LOGIT (-1e30f)

// Each team of size / 4 threads holds a head. Twice over, this multiplies by `size`.
FN Quad hadamard(Cache c, Quad x) {
  x = Quad(x[0] + x[1], x[0] - x[1], x[2] + x[3], x[2] - x[3]);
  x = Quad(x[0] + x[2], x[1] + x[3], x[0] - x[2], x[1] - x[3]);
  FOR_UNROLLED (int level = 0; level < 8; ++level) {
    if ((4 << level) < c.size) x = exchange(x, 1 << level) + x * ((thread_index() >> level & 1) != 0 ? -1.0f : 1.0f);
  }
  return x;
}

// The kernels between those of attention_ends.h. A block takes one split, and `group` heads that read one key head.
struct Attention {
  int first_y;
  Cache cache;
  int group;
  Address queries;
  Address splits;
  Address pages;
  Address partials;
};

FN SplitRecord own_split(Attention job) { return load_split(job.splits, job.first_y + block_y()); }

FN Address head_in_page(Attention job, SplitRecord split, int page, int block) {
  int kv_head = block * job.group / (job.cache.heads / job.cache.kv_heads);
  return head_in(job.cache, load_address(job.pages + Address((split.pages + page) * 8)), kv_head);
}
