// The KV cache's layout, and what the flash attention kernels have in common. In a KV page, each KV head has
//
//   keys    [bytes of a key / 64][position][64 bytes]
//   values  [channel][position]
//   scales  [position] for the keys, then for the values, if they are quantised
//
// so that 16 bytes are a lane's part of a tensor-core operand. A quantised head is first multiplied by a Hadamard
// matrix, which spreads its few outlier channels over all. In four bits, channel c + size / 2 is the high nibble of
// channel c's byte; either is read as the top of a signed byte.
#pragma once

#include "tables.h"

struct KvCache {
  int heads;
  int kv_heads;
  int head_size;
  int size;  // padded with zeros to a power of two
  int bits;
  int query_bits;    // 8, 16 or 32
  bool keys_only;    // as a latent is, which serves as the values too
  int at;            // bytes into a page
  int window;        // or 0
  bool looks_ahead;  // in some chunks
  bool symmetric;    // only as far as the window reaches back
  int reach;         // a split's, from the start of the page at hand
};

// Of positions before `end`, and those that the split's tokens see ahead of them. All count from the page's start.
FN int visible_end(KvCache c, int end) { return c.looks_ahead ? max(end, c.reach) : end; }

// The mask. `end` is one past the token's own position.
FN bool is_visible(KvCache c, int position, int end) {
  if (c.symmetric && position >= end - 1 + c.window) return false;
  return position < visible_end(c, end) && (c.window == 0 || position >= end - c.window);
}

FN int element_bytes(KvCache c) { return max(c.bits / 8, 1); }
FN int values_at(KvCache c) { return PAGE_TOKENS * c.size * c.bits / 8; }
FN int scales_at(KvCache c) { return (c.keys_only ? 1 : 2) * values_at(c); }
FN int head_bytes(KvCache c) { return scales_at(c) + (c.bits > 8 ? 0 : c.keys_only ? 4 : 8) * PAGE_TOKENS; }
FN int stored_channel(KvCache c, int channel) { return c.bits == 4 ? channel % (c.size / 2) : channel; }
FN Address head_in(KvCache c, Address page, int kv_head) { return page + Address(c.at + kv_head * head_bytes(c)); }

FN int key_offset(KvCache c, int position, int channel) {
  int byte_index = stored_channel(c, channel) * element_bytes(c);
  return byte_index / 64 * (64 * PAGE_TOKENS) + position * 64 + byte_index % 64;
}

FN int value_offset(KvCache c, int position, int channel) {
  return values_at(c) + (stored_channel(c, channel) * PAGE_TOKENS + position) * element_bytes(c);
}

// What a word of the cache holds of a channel.
FN uint own_nibbles(KvCache c, uint word, int channel) {
  return c.bits != 4 ? word : (channel < c.size / 2 ? word << 4 : word) & 0xf0f0f0f0u;
}

#define BLOCK_POSITIONS 4  // that an indexer keeps or drops together

// Elements [index, index + 4) of the 16 that start at `at`.
FN Quad cache_quad(KvCache c, Address at, int index, int channel) {
  Words words = load_words(at + Address(index * element_bytes(c) / 16 * 16));
  if (c.bits == 32) return as_quad(words);
  if (c.bits == 16) return halves_quad(words[index % 8 / 2], words[index % 8 / 2 + 1]);
  uint bytes = own_nibbles(c, words[index / 4], channel);
  return Quad(float(int(bytes << 24) >> 24), float(int(bytes << 16) >> 24), float(int(bytes << 8) >> 24),
              float(int(bytes) >> 24));
}

// A query is its elements, then a quad that starts with the scale from its dot products to base-2 logits.
FN Address query_at(KvCache c, Address queries, int token, int head) {
  return queries + Address(token * c.heads + head) * Address(c.size * c.query_bits / 8 + 16);
}
FN float query_scale(KvCache c, Address query) { return load_float(query + Address(c.size * c.query_bits / 8)); }

// A split's partial result for one head: the weighted sum of values, then a quad that starts with the softmax's
// statistics. Those are the base-2 logit whose weight is 1, and the sum of the weights.
FN Address partial_at(KvCache c, Address partials, int slot, int head) {
  return partials + Address(slot * c.heads + head) * Address(c.size * 4 + 16);
}

#define NO_LOGIT (-1e30f)

// The job of a flash attention kernel. A block takes one split, and `group` query heads that read the same KV head
// (GQA), so that each page is read once for all of them.
struct Attention {
  int first_y;
  KvCache cache;
  int group;
  Address queries;
  Address splits;
  Address pages;
  Address partials;
  // Only attention_plain.h takes these.
  KvCache rope;  // latent attention's second keys
  Address rope_queries;
  int blocks;  // that sparse attention keeps
  Address selected;
};

FN SplitRecord own_split(Attention job) { return load_split(job.splits, job.first_y + block_y()); }

FN Address head_in_page(Attention job, SplitRecord split, int page, int block) {
  int kv_head = block * job.group / (job.cache.heads / job.cache.kv_heads);
  return head_in(job.cache, load_address(job.pages + Address((split.pages + page) * 8)), kv_head);
}

// Row r of a block is token r / group of its split, and head r % group of its group. Rows past the end repeat the last.
FN Address row_query(Attention job, SplitRecord split, int block, int row) {
  int real = min(row, split.tokens * job.group - 1);
  return query_at(job.cache, job.queries, split.row + real / job.group, block * job.group + real % job.group);
}

FN Address row_partial(Attention job, SplitRecord split, int block, int row) {
  return partial_at(job.cache, job.partials, split.slot + row / job.group, block * job.group + row % job.group);
}
