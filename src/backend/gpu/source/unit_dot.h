// The dot product of a unit of weights and one token's activations.
#pragma once

#include "weights.h"

// The activations that one unit of weights is multiplied by.
struct Slice {
  Words first;
  Words second;
  Pair facts;
};

FN Slice get_slice(Weights w, Packed x, int row, int unit) {
  Slice slice = {Words(0u), Words(0u), Pair(0u)};
  slice.first = get_words(x, row, unit * (w.bits == 16 ? 32 : 16));
  if (w.bits == 16) slice.second = get_words(x, row, unit * 32 + 16);
  if (quantised(w)) {
    slice.second = get_words(x, row, x.width / 2 + unit * 16);
    slice.facts = get_pair(x, row, x.width + unit * 8);
  }
  return slice;
}

#if FLOAT_DOT

// With no instruction for it, integer products are slow: Apple's run at a quarter of the rate of float multiply-adds.
// So masks make halves of the bytes. Every sum stays under 2^24, so the result is that of the integers.
FN bool signed_codes(Weights w) { return w.bits == 8 || w.tabled; }
FN float raised_zero(Weights w) { return float(w.zero + (signed_codes(w) ? 1152 : 1024)); }

FN Quad raised_quad(uint bytes) {
  Pair halves = raised_halves(bytes);
  return halves_quad(halves[0], halves[1]);
}

FN float dot_words(Weights w, Words codes, Words x) {
  Quad sums = Quad(0.0f);
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    Quad own = raised_quad(x[i] ^ 0x80808080u) - Quad(1152.0f);
    sums = sums + raised_quad(signed_codes(w) ? codes[i] ^ 0x80808080u : codes[i]) * own;
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

FN float dot_both(Weights w, Words low, Words high, Slice x) {
  return dot_words(w, low, x.first) + dot_words(w, high, x.second);
}

#else

FN float raised_zero(Weights w) { return float(w.zero); }

FN int add_dot(Words a, Words b, int sum) {
  return dot_bytes(a[0], b[0], dot_bytes(a[1], b[1], dot_bytes(a[2], b[2], dot_bytes(a[3], b[3], sum))));
}

FN float dot_words(Weights w, Words codes, Words x) { return float(add_dot(codes, x, 0)); }

FN float dot_both(Weights w, Words low, Words high, Slice x) {
  return float(add_dot(low, x.first, add_dot(high, x.second, 0)));
}

#endif

// A unit, ready for any number of tokens. Floats are left in `low`.
struct Expanded {
  Words low;
  Words high;
  Quad factors;
};

FN Expanded expand_unit(Weights w, Unit unit) {
  Expanded expanded = {unit.first, Words(0u), Quad(0.0f)};
  if (!quantised(w)) return expanded;
  expanded.low = unit_bytes(w, unit, false);
  expanded.high = unit_bytes(w, unit, true);
  expanded.factors = unit_factors(w, unit);
  return expanded;
}

// `sum` is that of the group's activations.
FN float group_dot(Weights w, float product, float sum, float scale, float least) {
  float total = scale * (raised_zero(w) == 0.0f ? product : product - raised_zero(w) * sum);
  return w.has_min ? total - least * sum : total;
}

FN float unit_dot(Weights w, Expanded unit, Slice x) {
  if (w.bits == 32) return dot(as_quad(unit.low), as_quad(x.first));
  if (w.bits == 16) {
    return dot(sixteen_bit_quad(w, unit.low[0], unit.low[1]), as_quad(x.first)) +
           dot(sixteen_bit_quad(w, unit.low[2], unit.low[3]), as_quad(x.second));
  }
  Quad f = unit.factors;
  float low_sum = low_half(x.facts[1]);
  float high_sum = high_half(x.facts[1]);
  float total = w.group == 32 ? group_dot(w, dot_both(w, unit.low, unit.high, x), low_sum + high_sum, f[0], f[2])
                              : group_dot(w, dot_words(w, unit.low, x.first), low_sum, f[0], f[2]) +
                                    group_dot(w, dot_words(w, unit.high, x.second), high_sum, f[1], f[3]);
  return total * bits_float(x.facts[0]);
}
