// Sparse attention's indexer. A block of threads scores one token's blocks of positions, THREADS at a time. Those that
// beat the worst kept so far are candidates, and when there are many, only the best KEPT_BLOCKS stay.
#pragma once

#include "kv_cache.h"

struct Indexer {
  KvCache cache;
  Address tokens;
  Address pages;
  Address queries;
  Address selected;  // [token][KEPT_BLOCKS + 1]: best first, and then the token's unfinished block
};

// Shared memory starts with the number of candidates. Each is a pair: its score's bits plus 1, and its block.
#define RANKED_AT FREE_SHARED
#define CANDIDATES_AT (RANKED_AT + KEPT_BLOCKS * 8)

FN float block_score(Indexer job, TokenRecord token, int block) {
  KvCache c = job.cache;
  int position = (block + 1) * BLOCK_POSITIONS - 1;
  Address head = head_in(c, load_address(job.pages + Address((token.pages + position / PAGE_TOKENS) * 8)), 0);
  float sums[INDEX_HEADS];
  FOR_UNROLLED (int h = 0; h < INDEX_HEADS; ++h) sums[h] = 0.0f;
  for (int channel = 0; channel < c.head_size; channel += 16) {
    FOR_UNROLLED (int i = 0; i < 16; i += 4) {
      Quad key = cache_quad(c, head + Address(key_offset(c, position % PAGE_TOKENS, channel)), i, channel);
      FOR_UNROLLED (int h = 0; h < INDEX_HEADS; ++h)
        sums[h] += dot(key, load_quad(query_at(c, job.queries, block_y(), h) + Address((channel + i) * 4)));
    }
  }
  float score = 0.0f;
  FOR_UNROLLED (int h = 0; h < INDEX_HEADS; ++h) score += at_least(sums[h], 0.0f);
  return score;
}

// Sorts the best, so that the order in which threads found them changes nothing.
FN void keep_best(int count) {
  for (int i = thread_index(); i < count; i += THREADS) {
    Pair own = shared_pair(CANDIDATES_AT + i * 8);
    int rank = 0;
    for (int j = 0; j < count; ++j) {
      Pair other = shared_pair(CANDIDATES_AT + j * 8);
      rank += other[0] > own[0] || (other[0] == own[0] && other[1] < own[1]) ? 1 : 0;
    }
    if (rank < KEPT_BLOCKS) store_shared_pair(RANKED_AT + rank * 8, own);
  }
  barrier();
  for (int i = thread_index(); i < KEPT_BLOCKS; i += THREADS)
    store_shared_pair(CANDIDATES_AT + i * 8, shared_pair(RANKED_AT + i * 8));
  if (thread_index() == 0) store_shared_word(0, uint(KEPT_BLOCKS));
  barrier();
}

FN void select_blocks(Indexer job, int block) {
  TokenRecord token = load_token(job.tokens, block_y());
  int finished = (token.position + 1) / BLOCK_POSITIONS;
  bool drops = finished > KEPT_BLOCKS;
  if (thread_index() == 0) store_shared_word(0, 0u);
  await_inputs();
  barrier();

  uint least = 0u;
  for (int first = 0; drops && first < finished; first += THREADS) {
    int own = first + thread_index();
    uint key = own < finished ? (float_bits(block_score(job, token, own)) & 0x7fffffffu) + 1u : 0u;
    if (key > least) store_shared_pair(CANDIDATES_AT + int(shared_increment(0)) * 8, Pair(key, uint(own)));
    barrier();
    int count = int(shared_word(0));
    barrier();
    if (count < 2 * KEPT_BLOCKS && first + THREADS < finished) continue;
    keep_best(count);
    least = shared_word(RANKED_AT + (KEPT_BLOCKS - 1) * 8);
  }
  for (int i = thread_index(); i <= KEPT_BLOCKS; i += THREADS) {
    uint chosen = !drops ? uint(i) : i < KEPT_BLOCKS ? shared_word(RANKED_AT + i * 8 + 4) : uint(finished);
    store_word(job.selected + Address((block_y() * (KEPT_BLOCKS + 1) + i) * 4), chosen);
  }
}
