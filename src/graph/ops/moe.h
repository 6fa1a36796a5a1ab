#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"

namespace hone::op {

// (x, router logits) -> a mixture of experts: the sum over the top `used` of p * down(up x, gated by gate x). p is the
// softmax over those chosen or, without `renormalize`, over all. Ties go to the lower index.
struct Moe {
  Matrix gate;
  Matrix up;
  Matrix down;
  int used = 0;
  bool renormalize = true;
  Activation activation = activation::swiglu;
  // Any of these may be empty.
  std::vector<float> gate_bias;  // [expert][row]
  std::vector<float> up_bias;
  std::vector<float> down_bias;
  std::vector<float> scales;  // [expert], of p

  int64_t shape(Shapes& in) const {
    in.begin(gate.name, 2);
    in.within("the number of experts", in[1], 1 << 12);
    in.within("the number of experts used", used, in[1]);
    for (const Matrix* part : matrices()) in.matrix(*part, in[1]);
    for (const Matrix* part : {&gate, &up}) {
      in.equal("the number of columns", part->columns, in[0]);
      in.equal("the number of rows", part->rows, down.columns);
    }
    in.optional_floats("the gates' bias", gate_bias, in[1] * gate.rows);
    in.optional_floats("the first bias", up_bias, in[1] * up.rows);
    in.optional_floats("the last bias", down_bias, in[1] * down.rows);
    in.optional_floats("the list of scales", scales, in[1]);
    return down.rows;
  }

  [[nodiscard]] std::vector<const Matrix*> matrices() const { return {&gate, &up, &down}; }

  [[nodiscard]] Cost cost(int /*depth*/) const {
    Cost cost;
    for (const Matrix* part : matrices()) cost += matmul_cost(*part, used);
    return cost;
  }

  // The chosen experts, best first, each with its p.
  [[nodiscard]] std::vector<std::pair<int, float>> route(In logits) const {
    std::vector<int> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int expert) { return logits[expert]; });
    std::vector<double> weights(renormalize ? used : logits.size());
    for (size_t rank = 0; rank < weights.size(); ++rank) weights[rank] = logits[order[rank]];
    reference::softmax(weights);
    std::vector<std::pair<int, float>> chosen(used);
    for (int rank = 0; rank < used; ++rank) chosen[rank] = {order[rank], weights[rank]};
    return chosen;
  }

  // Reads the chosen experts from the disk.
  void reference(const ReferenceCall& call) const {
    const auto multiply = [](const Matrix& matrix, const std::vector<float>& biases, int expert, In x) {
      std::vector<float> out(matrix.rows);
      Matmul{.bias = biases}.multiply(matrix.read_floats(expert, 0, matrix.rows), expert * out.size(), x, out);
      return out;
    };
    const In x = call.inputs[0];
    std::vector<double> sums(call.out.size());
    std::vector<float> hidden(up.rows);
    for (const auto& [expert, p] : route(call.inputs[1])) {
      op::gate(activation)
          .reference({{multiply(up, up_bias, expert, x), multiply(gate, gate_bias, expert, x)}, hidden});
      reference::accumulate(sums, p * (scales.empty() ? 1 : scales[expert]), multiply(down, down_bias, expert, hidden));
    }
    reference::store(sums, call.out);
  }
};

}  // namespace hone::op
