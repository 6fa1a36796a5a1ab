// Flash attention on the prelude's matrix tiles, for any cache type but floats. A block takes QUERY_ROWS pairs of a
// token and a head through a split's pages. A page's keys, and then its values, pass through shared memory as halves,
// in bands of 64 channels, STAGED_BANDS at a time, while the next half page is on its way into registers. Of the
// scores, and of each band of the sums, a subgroup holds ROW_TILES x COLUMN_TILES tiles.
//
// A tile's rows cannot be rescaled. So a row keeps the base of its weights until one would overflow a half, which is
// rare; then the sums so far move to the split's result, where they can be.
#pragma once

#include "kv_cache.h"

#define BANDS (SIZE / 64)
#define STORED_BANDS (CACHE_BITS == 4 ? BANDS / 2 : BANDS)
#define ROW_PIECES (CACHE_BITS == 16 ? 8 : 4)  // of 16 bytes, in a row of a stored band
#define PIECES_EACH (64 * ROW_PIECES / THREADS)
#define COLUMN_GROUPS (64 / TILE / COLUMN_TILES)
#define TEAM (THREADS / QUERY_ROWS)  // lanes that do one row's softmax
#define QUADS_EACH (16 / TEAM)

// Base-2 logarithms: of the largest weight when a base is set, and of the largest allowed.
#define FIRST_WEIGHT 4.0f
#define MOST_WEIGHT 15.0f

// Shared memory. Rows are padded, which keeps them in different banks.
#define HALVES_ROW 144
#define SCORES_ROW 272
#define QUERY_ROW (2 * SIZE + 16)
#define TILE_ROW (4 * TILE + 16)
#define KEY_SCALES_AT 0
#define VALUE_LOGS_AT 256
#define VALUE_INVERSES_AT 512
#define RESCALE_AT 768
#define QUERIES_AT (RESCALE_AT + 4 * QUERY_ROWS)
#define WEIGHTS_AT (QUERIES_AT + QUERY_ROWS * QUERY_ROW)
#define BANDS_AT (WEIGHTS_AT + QUERY_ROWS * HALVES_ROW)
#define SCORES_AT (BANDS_AT + STAGED_BANDS * 64 * HALVES_ROW)  // or a tile for each subgroup

// What a thread has asked of global memory.
struct Fetched {
  Words pieces[STORED_BANDS][PIECES_EACH];
  Pair scales;  // of one position's key and value
};

struct Tiles {
  SumTile tiles[ROW_TILES][COLUMN_TILES];
};

struct Sums {
  Tiles bands[BANDS];
  bool moved;  // the result holds earlier ones
};

FN int row_place(int tile) { return (subgroup_index() / COLUMN_GROUPS * ROW_TILES + tile) * TILE; }
FN int column_place(int tile) { return (subgroup_index() % COLUMN_GROUPS * COLUMN_TILES + tile) * TILE; }
FN int band_at(int band) { return BANDS_AT + band % STAGED_BANDS * 64 * HALVES_ROW; }

// The rows of a band are positions for keys, and channels for values.
FN int piece_row(int piece) { return (piece * THREADS + thread_index()) / ROW_PIECES; }
FN int piece_column() { return thread_index() % ROW_PIECES * (64 / ROW_PIECES); }

FN void fetch_band(KvCache c, INOUT(Fetched) fetched, Address head, bool values, int band) {
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
    int offset = values ? value_offset(c, piece_column(), 64 * band + piece_row(i))
                        : key_offset(c, piece_row(i), 64 * band + piece_column());
    fetched.pieces[band][i] = load_words(head + Address(offset));
  }
  if (CACHE_BITS <= 8 && !values && band == 0) {
    Address at = head + Address(scales_at(c) + thread_index() % PAGE_TOKENS * 4);
    fetched.scales = Pair(load_word(at), load_word(at + Address(4 * PAGE_TOKENS)));
  }
}

// Bytes keep their integer values. Halves in the columns from `written` on may be NaNs, and become zeros.
FN void stage_piece(KvCache c, Words piece, int at, int band, int written) {
  if (CACHE_BITS == 16) {
    FOR_UNROLLED (int i = 0; i < 4; ++i) {
      int left = written - piece_column() - 2 * i;
      if (written < 64) piece[i] &= left > 1 ? 0xffffffffu : left == 1 ? 0xffffu : 0u;
    }
    store_shared_words(at, piece);
    return;
  }
  FOR_UNROLLED (int i = 0; i < 4; i += 2) {
    Pair low = scale_bytes(own_nibbles(c, piece[i], 64 * band), 0, 1.0f, 0.0f);
    Pair high = scale_bytes(own_nibbles(c, piece[i + 1], 64 * band), 0, 1.0f, 0.0f);
    store_shared_words(at + 8 * i, Words(low[0], low[1], high[0], high[1]));
  }
}

// Stages keys or values, and in their place fetches those of `next`, unless that is 0.
FN void stage_bands(KvCache c, INOUT(Fetched) fetched, bool values, int first, int written, Address next) {
  FOR_UNROLLED (int n = 0; n < STAGED_BANDS; ++n) {
    int band = first + n;
    FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i) {
      stage_piece(c, fetched.pieces[band % STORED_BANDS][i],
                  band_at(band) + piece_row(i) * HALVES_ROW + 2 * piece_column(), band, values ? written : 64);
    }
    if (band + STORED_BANDS >= BANDS && next != Address(0)) fetch_band(c, fetched, next, !values, band % STORED_BANDS);
  }
}

// A value's scale joins its weight as a logarithm, so halves hold the weights whatever the values' size.
FN void stage_scales(Pair scales, int written) {
  int position = thread_index();
  if (CACHE_BITS == 16 || position >= PAGE_TOKENS) return;
  float value_scale = position < written ? bits_float(scales[1]) : 1.0f;
  store_shared_word(KEY_SCALES_AT + 4 * position, scales[0]);
  store_shared_float(VALUE_LOGS_AT + 4 * position, log(value_scale) * LOG2_E);
  store_shared_float(VALUE_INVERSES_AT + 4 * position, 1.0f / value_scale);
}

FN void clear(INOUT(Tiles) sums) {
  FOR_UNROLLED (int i = 0; i < ROW_TILES * COLUMN_TILES; ++i) {
    sums.tiles[i / COLUMN_TILES][i % COLUMN_TILES] = zero_tile();
  }
}

FN void multiply_band(INOUT(Tiles) sums, int left_at, int left_stride, int band) {
  FOR_DEPTH (int k = 0; k < 128; k += 2 * TILE) {
    RightTile right[COLUMN_TILES];
    FOR_UNROLLED (int j = 0; j < COLUMN_TILES; ++j) {
      right[j] = load_right(band_at(band) + column_place(j) * HALVES_ROW + k, HALVES_ROW);
    }
    FOR_UNROLLED (int i = 0; i < ROW_TILES; ++i) {
      LeftTile left = load_left(left_at + row_place(i) * left_stride + k, left_stride);
      FOR_UNROLLED (int j = 0; j < COLUMN_TILES; ++j) multiply_tiles(sums.tiles[i][j], left, right[j]);
    }
  }
}

FN void score_page(KvCache c, INOUT(Fetched) fetched, Address head, int written) {
  Tiles scores;
  clear(scores);
  FOR_UNROLLED (int first = 0; first < BANDS; first += STAGED_BANDS) {
    barrier();
    if (first == 0) stage_scales(fetched.scales, written);
    stage_bands(c, fetched, false, first, written, head);
    barrier();
    FOR_UNROLLED (int n = 0; n < STAGED_BANDS; ++n) {
      multiply_band(scores, QUERIES_AT + 128 * (first + n), QUERY_ROW, first + n);
    }
  }
  FOR_UNROLLED (int i = 0; i < ROW_TILES; ++i) {
    FOR_UNROLLED (int j = 0; j < COLUMN_TILES; ++j) {
      store_shared_tile(SCORES_AT + row_place(i) * SCORES_ROW + 4 * column_place(j), SCORES_ROW, scores.tiles[i][j]);
    }
  }
  barrier();
}

// One lane's part of a row's softmax.
struct Softmax {
  float scale;
  float base;
  float total;
};

// The row's token is the last of `seen` positions.
FN void softmax_page(KvCache c, INOUT(Softmax) softmax, int seen) {
  int row = thread_index() / TEAM;
  Quad logits[QUADS_EACH];
  float top = NO_LOGIT;
  FOR_UNROLLED (int q = 0; q < QUADS_EACH; ++q) {
    int first = (q * TEAM + thread_index() % TEAM) * 4;
    logits[q] = shared_quad(SCORES_AT + row * SCORES_ROW + 4 * first) * softmax.scale;
    if (CACHE_BITS <= 8) {
      logits[q] = logits[q] * shared_quad(KEY_SCALES_AT + 4 * first) + shared_quad(VALUE_LOGS_AT + 4 * first);
    }
    FOR_UNROLLED (int i = 0; i < 4; ++i) {
      if (!is_visible(c, first + i, seen)) logits[q][i] = 2.0f * NO_LOGIT;  // far below any base
      top = max(top, logits[q][i]);
    }
  }
  top = team_max(top, TEAM);
  float rescale = 1.0f;
  if (top - softmax.base > MOST_WEIGHT) {
    rescale = power_of_two(softmax.base - (top - FIRST_WEIGHT));
    softmax.base = top - FIRST_WEIGHT;
    softmax.total *= rescale;
  }
  if (thread_index() % TEAM == 0) store_shared_float(RESCALE_AT + 4 * row, rescale);

  FOR_UNROLLED (int q = 0; q < QUADS_EACH; ++q) {
    int first = (q * TEAM + thread_index() % TEAM) * 4;
    Quad weights;
    FOR_UNROLLED (int i = 0; i < 4; ++i) weights[i] = power_of_two(logits[q][i] - softmax.base);
    softmax.total += dot(weights, CACHE_BITS <= 8 ? shared_quad(VALUE_INVERSES_AT + 4 * first) : Quad(1.0f));
    store_shared_pair(WEIGHTS_AT + row * HALVES_ROW + 2 * first,
                      Pair(pack_halves(weights[0], weights[1]), pack_halves(weights[2], weights[3])));
  }
}

FN bool base_has_moved() {
  uint moved = 0u;
  for (int i = lane_index(); i < ROW_TILES * TILE; i += LANES) {
    if (shared_float(RESCALE_AT + 4 * (row_place(0) + i)) != 1.0f) moved = 1u;
  }
  return lanes_max(moved) != 0u;
}

// Adds a subgroup's sums to the split's result. Each element is always the same lane's.
FN void move_sums(Attention job, SplitRecord split, int block, INOUT(Sums) sums, bool rebase) {
  int at = SCORES_AT + subgroup_index() * TILE * TILE_ROW;
  FOR_UNROLLED (int n = 0; n < BANDS * ROW_TILES * COLUMN_TILES; ++n) {
    int band = n / (ROW_TILES * COLUMN_TILES);
    int row_tile = n / COLUMN_TILES % ROW_TILES;
    store_shared_tile(at, TILE_ROW, sums.bands[band].tiles[row_tile][n % COLUMN_TILES]);
    sync_lanes();
    for (int i = 4 * lane_index(); i < TILE * TILE; i += 4 * LANES) {
      int row = row_place(row_tile) + i / TILE;
      if (row >= split.tokens * job.group) break;
      int channel = 64 * band + column_place(n % COLUMN_TILES) + i % TILE;
      Address result = row_partial(job, split, block, row) + Address(4 * channel);
      Quad values = shared_quad(at + i / TILE * TILE_ROW + i % TILE * 4);
      if (sums.moved) values = values + load_quad(result);
      store_quad(result, rebase ? values * shared_float(RESCALE_AT + 4 * row) : values);
    }
    sync_lanes();
  }
  FOR_UNROLLED (int band = 0; band < BANDS; ++band) clear(sums.bands[band]);
  sums.moved = true;
}

FN void flash_attention(Attention job, int block) {
  KvCache c = job.cache;
  SplitRecord split = own_split(job);
  await_inputs();
  if (split.tokens == 0) return;

  Address head = head_in_page(job, split, split.first_page, block);
  Fetched fetched = {};
  FOR_UNROLLED (int band = 0; band < STORED_BANDS; ++band) fetch_band(c, fetched, head, false, band);
  for (int i = 8 * thread_index(); i < QUERY_ROWS * SIZE; i += 8 * THREADS) {
    store_shared_words(QUERIES_AT + i / SIZE * QUERY_ROW + i % SIZE * 2,
                       load_words(row_query(job, split, block, i / SIZE) + Address(i % SIZE * 2)));
  }
  int row = thread_index() / TEAM;
  Softmax softmax = {query_scale(c, row_query(job, split, block, row)), NO_LOGIT, 0.0f};
  Sums sums;
  FOR_UNROLLED (int band = 0; band < BANDS; ++band) clear(sums.bands[band]);
  sums.moved = false;

  FOR_ROLLED (int page = split.first_page; page < split.last_page; ++page) {
    Address next = page + 1 < split.last_page ? head_in_page(job, split, page + 1, block) : Address(0);
    int before = split.position - page * PAGE_TOKENS;  // positions of the page before the first token
    c.reach = split.reach - page * PAGE_TOKENS;
    int written = visible_end(c, before + split.tokens);
    score_page(c, fetched, head, written);
    softmax_page(c, softmax, before + min(row / job.group + 1, split.tokens));
    FOR_UNROLLED (int first = 0; first < BANDS; first += STAGED_BANDS) {
      if (first > 0) barrier();
      stage_bands(c, fetched, true, first, written, next);
      barrier();
      if (first == 0 && page > split.first_page && base_has_moved()) move_sums(job, split, block, sums, true);
      FOR_UNROLLED (int n = 0; n < STAGED_BANDS; ++n) {
        multiply_band(sums.bands[first + n], WEIGHTS_AT, HALVES_ROW, first + n);
      }
    }
    head = next;
  }

  move_sums(job, split, block, sums, false);
  float total = team_sum(softmax.total, TEAM);
  if (row < split.tokens * job.group && thread_index() % TEAM == 0) {
    store_pair(row_partial(job, split, block, row) + Address(4 * SIZE),
               Pair(float_bits(softmax.base), float_bits(total)));
  }
}
