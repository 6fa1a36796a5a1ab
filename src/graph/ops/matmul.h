#pragma once

#include "graph/expr.h"
#include "graph/operator.h"

namespace hone::op {

// Of one token, which meets `used` of the matrices.
inline Cost matmul_cost(const Matrix& matrix, int used = 1) {
  Cost cost{.bytes = static_cast<double>(matrix.bytes_each()) * used};
  (type_info(matrix.type).quantised() ? cost.integer_macs : cost.float_macs) =
      1.0 * matrix.rows * matrix.columns * used;
  return cost;
}

// (x) -> y = weight x + bias or, with a soft cap, cap * tanh(y / cap). The bias may be empty.
struct Matmul {
  Matrix weight;
  std::vector<float> bias;
  float cap = 0;

  int64_t shape(Shapes& in) const {
    in.begin(weight.name, 1);
    in.matrix(weight, 1);
    in.equal("the number of columns", weight.columns, in[0]);
    in.optional_floats("the bias", bias, weight.rows);
    in.require(cap == 0 || (cap > 0 && std::isfinite(2 * cap) && std::isfinite(2 / cap)), "the cap", cap);
    return weight.rows;
  }

  [[nodiscard]] std::vector<const Matrix*> matrices() const { return {&weight}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return matmul_cost(weight); }

  // Of y, as x0. tanh(t) is 2 sigmoid(2 t) - 1.
  [[nodiscard]] Expr soft_cap() const { return (sigmoid(Expr::operand(0) * (2 / cap)) - 0.5F) * (2 * cap); }

  void reference(const ReferenceCall& call) const {
    multiply(weight.read_floats(0, 0, weight.rows), 0, call.inputs[0], call.out);
  }

  // The elements from `first` on, given their rows of the weight as floats.
  void multiply(In rows, size_t first, In x, Out out) const {
    for (size_t i = 0; i < out.size(); ++i) {
      const double y = reference::dot(reference::row(rows, i, x.size()), x) + (bias.empty() ? 0 : bias[first + i]);
      out[i] = static_cast<float>(cap > 0 ? cap * std::tanh(y / cap) : y);
    }
  }
};

}  // namespace hone::op
