#pragma once

#include "graph/activations.h"
#include "graph/operator.h"

namespace hone::op {

// (x0, x1, ...) -> the expression, element by element. Its operands are the inputs and then the weights. Each is as
// wide as x0, or has one element for each of some equal runs of it, such as heads or the whole row. The planner fuses
// it into what computes x0.
struct Elementwise {
  Expr expression;
  int inputs = 1;
  std::vector<std::vector<float>> weights;

  int64_t shape(Shapes& in) const {
    in.begin("an element-wise operator", inputs);
    for (int i = 1; i < inputs; ++i) in.divides("an operand's width", in[i], in[0]);
    for (const auto& weight : weights) in.floats("a weight", weight, weight.size() == 1 ? 1 : in[0]);
    return in[0];
  }

  void reference(const ReferenceCall& call) const {
    std::vector<In> operands = call.inputs;
    operands.insert(operands.end(), weights.begin(), weights.end());
    std::vector<double> values(operands.size());
    for (size_t i = 0; i < call.out.size(); ++i) {
      std::ranges::transform(operands, values.begin(),
                             [&](In operand) { return operand[i * operand.size() / call.out.size()]; });
      call.out[i] = static_cast<float>(expression.evaluate(values));
    }
  }
};

// (x, gate) -> the gated x.
inline Elementwise gate(Activation activation) { return {activation(Expr::operand(0), Expr::operand(1)), 2}; }

// (x) -> the activation alone.
inline Elementwise activate(Activation activation) { return {activation(1, Expr::operand(0))}; }

// (branch, residual) -> their sum, scaled. The scale is a weight, so that layers which differ in it share a kernel.
inline Elementwise add(float scale = 1) {
  const Expr sum = Expr::operand(0) + Expr::operand(1);
  return scale == 1 ? Elementwise{sum, 2} : Elementwise{sum * Expr::operand(2), 2, {{scale}}};
}

}  // namespace hone::op
