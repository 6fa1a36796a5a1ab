// The forms in which rows pass between kernels. backend/gpu/kernels/code.h has the same.
//
// Bytes come in units of 32, each with a scale. A row of them is three planes: the units' first 16 bytes, their last
// 16, and for each a float scale and the sums of those two as halves.
#pragma once

#include "maths.h"

#define FLOAT_ROWS 0
#define HALF_ROWS 1
#define BFLOAT_ROWS 2
#define BYTE_ROWS 3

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

// To the nearest. The largest NaNs would carry into the sign, so they are cut short first.
FN uint bfloat_bits(float value) {
  uint bits = float_bits(value);
  return (min(bits & 0x7fffffffu, 0x7fc00000u) + 0x8000u | bits & 0x80000000u) >> 16;
}

FN Quad bfloats_quad(uint a, uint b) { return as_quad(Words(a << 16, a & 0xffff0000u, b << 16, b & 0xffff0000u)); }

// Elements [i, i + 4), in any form but bytes.
FN Quad get_quad(Packed p, int row, int i) {
  if (p.form == FLOAT_ROWS) return as_quad(get_words(p, row, i * 4));
  Pair words = get_pair(p, row, i * 2);
  return p.form == HALF_ROWS ? halves_quad(words[0], words[1]) : bfloats_quad(words[0], words[1]);
}

// For bytes, the whole subgroup calls this, and each eight lanes bring one unit.
FN void put_quad(Packed p, int row, int i, Quad values, bool wanted) {
  if (p.form == FLOAT_ROWS && wanted) put_words(p, row, i * 4, as_words(values));
  if (p.form == HALF_ROWS && wanted) put_pair(p, row, i * 2, quad_halves(values));
  if (p.form == BFLOAT_ROWS && wanted) {
    put_pair(p, row, i * 2,
             Pair(bfloat_bits(values[0]) | bfloat_bits(values[1]) << 16, bfloat_bits(values[2]) | bfloat_bits(values[3])
                                                                                                      << 16));
  }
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

// One element, in global memory and in any form but bytes.

FN float get_one(Packed p, int row, int i) {
  if (p.form == FLOAT_ROWS) return load_float(packed_at(p, row, i * 4));
  uint bits = load_short(packed_at(p, row, i * 2));
  return p.form == HALF_ROWS ? low_half(bits) : bits_float(bits << 16);
}

FN void put_one(Packed p, int row, int i, float value) {
  if (p.form == FLOAT_ROWS) store_float(packed_at(p, row, i * 4), value);
  if (p.form == HALF_ROWS) store_short(packed_at(p, row, i * 2), quad_halves(Quad(value))[0] & 0xffffu);
  if (p.form == BFLOAT_ROWS) store_short(packed_at(p, row, i * 2), bfloat_bits(value));
}
