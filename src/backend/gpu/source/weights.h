// Loads and dequantises weights. backend/gpu/kernels/packing.h gives every type, from Q1_0 to Q8_0, one layout.
#pragma once

#include "packed.h"

struct Weights {
  int rows;
  int columns;
  int bits;   // of a code, or 16 or 32 for floats
  bool bf16;  // the floats, or the scale of a block of 32
  int zero;
  bool tabled;
  Words levels;
  int group;
  bool has_min;
  bool factored;  // in blocks of 256
  bool float_scales;
  int scale_shift;  // so that this power of two of units share their factors
  int scale_zero;
  float unit;
  // Bytes from the matrix's start to each plane, and to the next expert's.
  uint second_at;
  uint single_at;
  uint factors_at;
  uint blocks_at;
  uint bytes;
};

// 32 weights of a row, or 16 bytes of floats.
struct Unit {
  Words first;
  Words second;
  uint single;
  uint factors;
  uint block;
};

FN bool quantised(Weights w) { return w.bits <= 8; }
FN int unit_weights(Weights w) { return quantised(w) ? 32 : 128 / w.bits; }
FN int row_units(Weights w) { return w.columns / unit_weights(w); }
FN int factor_bytes(Weights w) { return w.has_min && !w.factored ? 4 : 2; }

FN Unit load_unit(Weights w, Address matrix, int index) {
  Unit unit = {Words(0u), Words(0u), 0u, 0u, 0u};
  Address i = Address(index);
  if (w.bits >= 4) unit.first = load_words(matrix + i * Address(16));
  if (!quantised(w)) return unit;
  if (w.bits == 8) unit.second = load_words(matrix + Address(w.second_at) + i * Address(16));
  if ((w.bits & 2) != 0) {
    Pair crumbs = load_pair(matrix + Address(w.second_at) + i * Address(8));
    unit.second = Words(crumbs[0], crumbs[1], 0u, 0u);
  }
  if ((w.bits & 1) != 0) unit.single = load_word(matrix + Address(w.single_at) + i * Address(4));
  Address factors = matrix + Address(w.factors_at) + (i >> w.scale_shift) * Address(factor_bytes(w));
  unit.factors = factor_bytes(w) == 4 ? load_word(factors) : load_short(factors);
  if (w.factored) unit.block = load_word(matrix + Address(w.blocks_at) + (i >> 3) * Address(4));
  return unit;
}

FN void prefetch_range(Address from, int bytes, int stride) {
  FOR_ROLLED (int at = thread_index() * stride; at < bytes; at += THREADS * stride) prefetch(from + Address(at));
}

// The whole block calls this.
FN void prefetch_units(Weights w, Address matrix, int first, int count, int stride) {
  Address i = Address(first);
  if (w.bits >= 4) prefetch_range(matrix + i * Address(16), count * 16, stride);
  if (!quantised(w)) return;
  int second = w.bits == 8 ? 16 : (w.bits & 2) * 4;
  prefetch_range(matrix + Address(w.second_at) + i * Address(second), count * second, stride);
  prefetch_range(matrix + Address(w.single_at) + i * Address(4), count * (w.bits & 1) * 4, stride);
  prefetch_range(matrix + Address(w.factors_at) + (i >> w.scale_shift) * Address(factor_bytes(w)),
                 (count >> w.scale_shift) * factor_bytes(w), stride);
  if (w.factored) prefetch_range(matrix + Address(w.blocks_at) + (i >> 3) * Address(4), count / 2, stride);
}

// `first` and `second` are this word's of those planes. It holds weights [4 word, 4 word + 4) of the unit.
FN uint word_bytes(Weights w, uint first, uint second, uint single, int word) {
  uint codes = 0u;
  if ((w.bits & 4) != 0) codes = first >> (word / 4 * 4) & 0x0f0f0f0fu;
  if ((w.bits & 2) != 0) codes |= (second >> (word % 4 * 2) & 0x03030303u) << (w.bits & 4);
  if ((w.bits & 1) != 0) codes |= (single >> word & 0x01010101u) << (w.bits & 6);
  return w.tabled ? look_up(w.levels, codes) : codes;
}

// A unit's first or last 16 weights as signed bytes, from which the matrix's zero is still to be taken.
FN Words unit_bytes(Weights w, Unit unit, bool last) {
  if (w.bits == 8) return last ? unit.second : unit.first;
  uint second = last ? unit.second[1] : unit.second[0];
  int word = last ? 4 : 0;
  return Words(word_bytes(w, unit.first[0], second, unit.single, word),
               word_bytes(w, unit.first[1], second, unit.single, word + 1),
               word_bytes(w, unit.first[2], second, unit.single, word + 2),
               word_bytes(w, unit.first[3], second, unit.single, word + 3));
}

// Quicker than a conversion.
FN float small_float(uint value) { return bits_float(0x4b000000u | value) - 8388608.0f; }

// The scales of a unit's two halves, then their mins.
FN Quad unit_factors(Weights w, Unit unit) {
  // An E4M3 number's bits are those of a half that is 256 times smaller.
  if (w.float_scales)
    return Quad(low_half((unit.factors & 255u) << 7), low_half(unit.factors >> 8 << 7), 0.0f, 0.0f) * (256.0f * w.unit);
  if (!w.factored) {
    float d = w.bf16 ? bits_float(unit.factors << 16) : low_half(unit.factors);
    float m = w.has_min ? high_half(unit.factors) : 0.0f;
    return Quad(d, d, m, m);
  }
  uint low = unit.factors & 255u;
  uint high = unit.factors >> 8;
  Words f = w.group == 32 ? Words(low, low, high, high)
            : w.has_min   ? Words(low & 15u, high & 15u, low >> 4, high >> 4)
                          : Words(low, high, 0u, 0u);
  float d = low_half(unit.block) * w.unit;
  float m = w.has_min ? high_half(unit.block) : 0.0f;
  return Quad((small_float(f[0]) - float(w.scale_zero)) * d, (small_float(f[1]) - float(w.scale_zero)) * d,
              small_float(f[2]) * m, small_float(f[3]) * m);
}

FN Quad sixteen_bit_quad(Weights w, uint a, uint b) { return w.bf16 ? bfloats_quad(a, b) : halves_quad(a, b); }
