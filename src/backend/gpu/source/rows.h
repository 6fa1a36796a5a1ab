// Operators on one row, fused in a fixed order: an expression, RMS norm, RoPE, another expression. They run as a
// kernel, or as the prologue of the one that reads the row. RoPE and most gates are linear, so the norm's scale can
// come after them, and all the loads start in one pass.
#pragma once

#include "elementwise.h"

struct Row {
  int width;
  int terms;  // rows of x that add up to one
  Address x;
  bool indexed;
  Address indices;
  Elementwise before;
  bool normed;
  float epsilon;
  Address weight;
  int run;         // elements that a team takes at once: the norm's, if there is one
  int team;        // threads
  int head;        // RoPE's
  int rope_width;  // 0 without RoPE
  bool adjacent;
  Address rope_table;
  Elementwise after;
  bool scale_first;  // `after` is not linear, so it must wait for the norm's scale
};

FN Quad row_sum(Row row, int token, int i) {
  int source = row.indexed ? int(load_word(row.indices + Address(token * 4))) : token;
  Quad x = load_quad(float_at(row.x, row.width, source * row.terms, i));
  for (int term = 1; term < row.terms; ++term) {
    x = x + load_quad(float_at(row.x, row.width, source * row.terms + term, i));
  }
  return apply(row.before, x, token, i);
}

FN Quad weighted(Row row, Quad x, int i) {
  return row.normed ? x * load_quad(row.weight + Address(i % row.run * 4)) : x;
}

FN Quad rope(Row row, int token, int i, Quad x) {
  int place = i % row.head;
  int pairs = row.rope_width / 2;
  if (place >= row.rope_width) return x;
  if (row.adjacent) {
    Pair c = load_pair(float_at(row.rope_table, row.rope_width, token, place / 2));
    Pair s = load_pair(float_at(row.rope_table, row.rope_width, token, pairs + place / 2));
    return x * as_quad(Words(c[0], c[0], c[1], c[1])) +
           Quad(-x[1], x[0], -x[3], x[2]) * as_quad(Words(s[0], s[0], s[1], s[1]));
  }
  int other = place < pairs ? i + pairs : i - pairs;
  Quad partner = weighted(row, row_sum(row, token, other), other) * (place < pairs ? -1.0f : 1.0f);
  return x * load_quad(float_at(row.rope_table, row.rope_width, token, place % pairs)) +
         partner * load_quad(float_at(row.rope_table, row.rope_width, token, pairs + place % pairs));
}

// Elements [i, i + 4) of the result, but for the norm's scale.
FN Quad unscaled_quad(Row row, int token, int i, INOUT(float) squares) {
  Quad x = row_sum(row, token, i);
  squares += dot(x, x);
  x = weighted(row, x, i);
  if (row.rope_width > 0) x = rope(row, token, i, x);
  return row.scale_first ? x : apply(row.after, x, token, i);
}

FN Quad scaled_quad(Row row, int token, int i, Quad x) {
  return row.scale_first ? apply(row.after, x, token, min(i, ceil_div(row.width, 4) * 4 - 4)) : x;
}

FN float norm_scale(Row row, float squares) {
  return row.normed ? 1.0f / sqrt(team_sum(squares, row.team) / float(row.run) + row.epsilon) : 1.0f;
}

// The forms in which matmuls take rows. Bytes come in units of 32, each with a scale, and a row of them is three
// planes: the units' first 16 bytes, their last 16, and for each a float scale and those two sums as halves.
#define FLOAT_ROWS 0
#define HALF_ROWS 1
#define BYTE_ROWS 2

struct Packed {
  int form;
  int width;
  int row_bytes;
  bool in_shared;
  Address rows;
};

FN Address packed_at(Packed p, int row, int offset) {
  return p.rows + (Address(row) * Address(p.row_bytes) + Address(offset));
}

FN void put_word(Packed p, int row, int offset, uint value) {
  if (p.in_shared) store_shared_word(int(packed_at(p, row, offset)), value);
  if (!p.in_shared) store_word(packed_at(p, row, offset), value);
}

FN void put_pair(Packed p, int row, int offset, Pair value) {
  if (p.in_shared) store_shared_pair(int(packed_at(p, row, offset)), value);
  if (!p.in_shared) store_pair(packed_at(p, row, offset), value);
}

FN void put_words(Packed p, int row, int offset, Words value) {
  if (p.in_shared) store_shared_words(int(packed_at(p, row, offset)), value);
  if (!p.in_shared) store_words(packed_at(p, row, offset), value);
}

FN Pair get_pair(Packed p, int row, int offset) {
  return p.in_shared ? shared_pair(int(packed_at(p, row, offset))) : load_pair(packed_at(p, row, offset));
}

FN Words get_words(Packed p, int row, int offset) {
  return p.in_shared ? shared_words(int(packed_at(p, row, offset))) : load_words(packed_at(p, row, offset));
}

// For bytes, the whole subgroup calls this, and each eight lanes bring one unit.
FN void put_quad(Packed p, int row, int i, Quad values, bool wanted) {
  if (p.form == FLOAT_ROWS && wanted) put_words(p, row, i * 4, as_words(values));
  if (p.form == HALF_ROWS && wanted) put_pair(p, row, i * 2, quad_halves(values));
  if (p.form != BYTE_ROWS) return;
  // The product with 0 carries a NaN into the scale, where max would drop it.
  float peak = max(team_max(largest_size(values), 8), 1e-30f) + dot(values, Quad(0.0f));
  uint bytes = quad_bytes(values * (127.0f / peak));
  float sum = team_sum(float(dot_bytes(bytes, 0x01010101u, 0)), 4);
  float other_sum = shuffle(sum, 4);
  if (!wanted) return;
  put_word(p, row, i / 16 % 2 * (p.width / 2) + i / 32 * 16 + i % 16, bytes);
  if (i % 32 == 0) put_pair(p, row, p.width + i / 32 * 8, Pair(float_bits(peak / 127.0f), pack_halves(sum, other_sum)));
}

// The whole block calls this. A thread keeps up to ROW_QUADS quads of a run.
FN void pack_row(Row row, int token, Packed packed, int packed_row) {
  int member = thread_index() % row.team;
  for (int first = 0; first < row.width; first += THREADS / row.team * row.run) {
    int start = first + thread_index() / row.team * row.run;
    int end = min(start + row.run, row.width);
    Quad kept[ROW_QUADS];
    float squares = 0.0f;
    FOR_UNROLLED (int q = 0; q < ROW_QUADS; ++q) {
      int i = start + (q * row.team + member) * 4;
      if (q * row.team * 4 >= row.run) continue;
      // Without a branch, so that all the loads start together.
      float own = 0.0f;
      kept[q] = unscaled_quad(row, token, min(i, ceil_div(row.width, 4) * 4 - 4), own);
      squares += i < end ? own : 0.0f;
    }
    float scale = norm_scale(row, squares);
    FOR_UNROLLED (int q = 0; q < ROW_QUADS; ++q) {
      int i = start + (q * row.team + member) * 4;
      if (q * row.team * 4 < row.run)
        put_quad(packed, packed_row, i, scaled_quad(row, token, i, kept[q] * scale), i < end);
    }
  }
}

struct Rows {
  Row row;
  Packed result;
};

FN void rows(Rows job, int block) {
  await_inputs();
  pack_row(job.row, block_y(), job.result, block_y());
}
