#pragma once

#include "graph/expr.h"

namespace hone {

// How a gate g acts on x. A line here is all that a new one takes: its kernels are generated.
using Activation = Expr (*)(const Expr& x, const Expr& g);

namespace activation {

inline Expr bilinear(const Expr& x, const Expr& g) { return x * g; }
inline Expr glu(const Expr& x, const Expr& g) { return x * sigmoid(g); }
inline Expr reglu(const Expr& x, const Expr& g) { return x * at_least(g, 0); }
inline Expr squared_reglu(const Expr& x, const Expr& g) { return x * (at_least(g, 0) * at_least(g, 0)); }
inline Expr softplus_glu(const Expr& x, const Expr& g) { return x * softplus(g); }
inline Expr swiglu(const Expr& x, const Expr& g) { return x * (g * sigmoid(g)); }

// GELU's tanh form, which equals g sigmoid(sqrt(8 / pi) (g + 0.044715 g^3)).
inline Expr geglu(const Expr& x, const Expr& g) {
  return x * g * sigmoid(g * multiply_add(g * g, 0.0713548163F, 1.59576912F));
}

// GELU itself, to within 4e-6: the polynomial is a minimax fit to the logit of the normal distribution, over g.
inline Expr exact_geglu(const Expr& x, const Expr& g) {
  Expr logit = 2.34669613e-6F;
  for (const float coefficient : {-6.38651803e-5F, -2.28671996e-4F, 0.0728786462F, 1.59570405F})
    logit = multiply_add(logit, at_most(g * g, 25), coefficient);
  return x * g * sigmoid(g * logit);
}
// gpt-oss's.
inline Expr clamped_swiglu(const Expr& x, const Expr& g) {
  return (at_least(at_most(x, 7), -7) + 1) * at_most(g, 7) * sigmoid(1.702F * at_most(g, 7));
}

}  // namespace activation
}  // namespace hone
