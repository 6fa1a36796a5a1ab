#pragma once

#include "graph/expr.h"

namespace hone {

// How a gate g acts on x. A line here is all that a new one takes: its kernels are generated.
using Activation = Expr (*)(const Expr& x, const Expr& g);

namespace activation {

inline Expr glu(const Expr& x, const Expr& g) { return x * sigmoid(g); }
inline Expr reglu(const Expr& x, const Expr& g) { return x * at_least(g, 0); }
inline Expr swiglu(const Expr& x, const Expr& g) { return x * (g * sigmoid(g)); }

// GELU's tanh form, which equals g sigmoid(sqrt(8 / pi) (g + 0.044715 g^3)).
inline Expr geglu(const Expr& x, const Expr& g) {
  return x * g * sigmoid(g * multiply_add(g * g, 0.0713548163F, 1.59576912F));
}

// gpt-oss's.
inline Expr clamped_swiglu(const Expr& x, const Expr& g) {
  return (at_least(at_most(x, 7), -7) + 1) * at_most(g, 7) * sigmoid(1.702F * at_most(g, 7));
}

}  // namespace activation
}  // namespace hone
