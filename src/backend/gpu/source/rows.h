// Operators on one row, fused in a fixed order: an expression, RMS norm, RoPE, another expression. They run as a
// kernel, or as the prologue of the one that reads the row. RoPE and most gates are linear, so the norm's scale can
// come after them, and all the loads start in one pass.
#pragma once

#include "elementwise.h"

struct Row {
  int width;
  Packed x;
  int terms;    // rows of x that add up to one
  bool routed;  // those are experts' rows, and one whose choice has no weight may not have been written
  Address choices;
  bool has_extra;  // a further term, of floats
  Address extra;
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
  Quad x = Quad(0.0f);
  FOR_UNROLLED (int term = 0; term < row.terms; ++term) {
    int entry = source * row.terms + term;
    Quad own = get_quad(row.x, entry, i);
    if (row.routed && load_word(row.choices + Address(entry * 8 + 4)) == 0u) own = Quad(0.0f);
    x = term == 0 ? own : x + own;
  }
  if (row.has_extra) x = x + load_quad(float_at(row.extra, row.width, source, i));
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
  int tokens;
  int each;  // rows for a token
};

FN void rows(Rows job, int block) {
  await_inputs();
  int index = block_y() * job.each + (job.each > 1 ? block_z() : 0);
  if (block_y() < job.tokens && block_z() < job.each) pack_row(job.row, index, job.result, index);
}
