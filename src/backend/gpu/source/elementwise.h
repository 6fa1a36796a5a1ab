// Element-wise work. An instance defines EXPRESSIONS, which is generated: see graph/expr.h.
#pragma once

#include "maths.h"

FN float evaluate(int expression, float x0, float x1, float x2, float x3) {
  EXPRESSIONS
  return x0;
}

struct Operand {
  int width;  // 0 if there is none, and 1 for a whole row
  bool per_token;
  Address at;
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

FN Quad load_some(Address at, bool four) { return four ? load_quad(at) : Quad(load_float(at)); }

FN Quad load_operand(Operand x, int token, int i, bool four) {
  if (x.width == 0) return Quad(0.0f);
  return load_some(float_at(x.at, x.width, x.per_token ? token : 0, x.width > 1 ? i : 0), four && x.width > 1);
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
