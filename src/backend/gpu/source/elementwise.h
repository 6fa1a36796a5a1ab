// Element-wise work. An instance defines EXPRESSIONS, which is generated: see graph/expr.h.
#pragma once

#include "packed.h"

FN float evaluate(int expression, float x0, float x1, float x2, float x3) {
  EXPRESSIONS
  return x0;
}

struct Operand {
  Packed at;  // its width is 0 if there is none, and 1 for a whole row
  bool per_token;
  int run;  // of the elements that share each of its own, a multiple of 4; or 0
};

struct Elementwise {
  int expression;  // 0 for none
  Operand x1;
  Operand x2;
  Operand x3;
};

struct Operands {
  Quad x1;
  Quad x2;
  Quad x3;
};

FN Quad load_operand(Operand x, int token, int i, bool four) {
  if (x.at.width == 0) return Quad(0.0f);
  int row = x.per_token ? token : 0;
  if (x.run > 0) return Quad(get_one(x.at, row, i / x.run));
  return four && x.at.width > 1 ? get_quad(x.at, row, i) : Quad(get_one(x.at, row, x.at.width > 1 ? i : 0));
}

// For the elements [i, i + 4), or else for element i in every place.
FN Operands load_operands(Elementwise e, int token, int i, bool four) {
  Operands operands = {load_operand(e.x1, token, i, four), load_operand(e.x2, token, i, four),
                       load_operand(e.x3, token, i, four)};
  return operands;
}

FN Quad apply_to(Elementwise e, Quad x0, Operands o) {
  if (e.expression == 0) return x0;
  FOR_UNROLLED (int i = 0; i < 4; ++i) x0[i] = evaluate(e.expression, x0[i], o.x1[i], o.x2[i], o.x3[i]);
  return x0;
}

FN Quad apply(Elementwise e, Quad x0, int token, int i) { return apply_to(e, x0, load_operands(e, token, i, true)); }
