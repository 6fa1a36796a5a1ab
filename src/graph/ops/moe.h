#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"

namespace hone::op {

// (x, router logits) -> a mixture of experts: the sum over the top `used` of p * down(up x, gated by gate x). p is the
// softmax of the logits or their sigmoids and, with `renormalize`, adds up to 1 over those chosen. Ties go to the lower
// index.
struct Moe {
  // Routing by sigmoids. Experts are ranked by sigmoid plus bias. Only those of the best groups may be chosen, and a
  // group ranks by the sum of its best two.
  struct Sigmoids {
    static constexpr int kMostGroups = 16;

    std::vector<float> bias;  // [expert]; empty for softmax routing
    int groups = 1;
    int groups_used = 1;
  };

  Matrix gate;  // has no rows where the activation takes up x alone
  Matrix up;
  Matrix down;
  int used = 0;
  bool renormalize = true;
  Activation activation = activation::swiglu;
  // Any of these may be empty.
  std::vector<float> gate_bias;  // [expert][row]
  std::vector<float> up_bias;
  std::vector<float> down_bias;
  std::vector<float> scales;  // [expert], of p. They include those of `down`, which has none of its own
  Sigmoids sigmoids;

  [[nodiscard]] bool gated() const { return gate.rows > 0; }
  [[nodiscard]] bool takes_sigmoids() const { return !sigmoids.bias.empty(); }
  // Of up x, and then of gate x.
  [[nodiscard]] Elementwise hidden() const { return gated() ? op::gate(activation) : activate(activation); }

  int64_t shape(Shapes& in) const {
    in.begin(up.name, 2);
    in.within("the number of experts", in[1], 1 << 12);
    in.within("the number of experts used", used, in[1]);
    for (const Matrix* part : matrices()) in.matrix(*part, in[1]);
    for (const Matrix* part : {gated() ? &gate : &up, &up}) {
      in.equal("the number of columns", part->columns, in[0]);
      in.equal("the number of rows", part->rows, down.columns);
    }
    in.optional_floats("the gates' bias", gate_bias, in[1] * gate.rows);
    in.optional_floats("the first bias", up_bias, in[1] * up.rows);
    in.optional_floats("the last bias", down_bias, in[1] * down.rows);
    in.optional_floats("the list of scales", scales, in[1]);
    in.equal("the number of the last matrices' scales", std::ssize(down.scales), 0);
    in.optional_floats("the router's bias", sigmoids.bias, in[1]);
    in.within("the number of groups", sigmoids.groups, std::clamp<int64_t>(in[1] / 2, 1, Sigmoids::kMostGroups));
    in.divides("the number of groups", sigmoids.groups, in[1]);
    in.within("the number of groups used", sigmoids.groups_used, sigmoids.groups);
    in.within("the number of experts used", used, in[1] / sigmoids.groups * sigmoids.groups_used);
    return down.rows;
  }

  [[nodiscard]] std::vector<const Matrix*> matrices() const {
    return gated() ? std::vector{&gate, &up, &down} : std::vector{&up, &down};
  }

  [[nodiscard]] Cost cost(int /*depth*/) const {
    Cost cost;
    for (const Matrix* part : matrices()) cost += matmul_cost(*part, used);
    return cost;
  }

  // Those outside the best groups are minus infinity.
  [[nodiscard]] std::vector<double> biased_sigmoids(In logits) const {
    using namespace reference;
    std::vector<double> scores(logits.size());
    for (size_t i = 0; i < scores.size(); ++i) scores[i] = sigmoid(logits[i]) + sigmoids.bias[i];
    if (sigmoids.groups == 1) return scores;
    const auto group = [&](int index) { return row(std::span(scores), index, scores.size() / sigmoids.groups); };
    std::vector<double> sums;
    for (int index = 0; index < sigmoids.groups; ++index) {
      const std::vector<int> best = ranking(group(index));
      sums.push_back(group(index)[best[0]] + group(index)[best[1]]);
    }
    const std::vector<int> order = ranking(sums);
    for (int rank = sigmoids.groups_used; rank < sigmoids.groups; ++rank)
      std::ranges::fill(group(order[rank]), -HUGE_VAL);
    return scores;
  }

  // The chosen experts, best first, each with its p.
  [[nodiscard]] std::vector<std::pair<int, float>> route(In logits) const {
    std::vector<double> p(logits.begin(), logits.end());
    const std::vector<int> order = reference::ranking(takes_sigmoids() ? biased_sigmoids(logits) : p);
    takes_sigmoids() ? void(std::ranges::transform(p, p.begin(), reference::sigmoid)) : reference::softmax(p);
    double total = renormalize ? 1e-20 : 1;
    for (int rank = 0; renormalize && rank < used; ++rank) total += p[order[rank]];
    std::vector<std::pair<int, float>> chosen(used);
    for (int rank = 0; rank < used; ++rank) chosen[rank] = {order[rank], p[order[rank]] / total};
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
    std::vector<float> inner(up.rows);
    for (const auto& [expert, p] : route(call.inputs[1])) {
      const std::vector<float> ups = multiply(up, up_bias, expert, x);
      hidden().reference({{ups, gated() ? multiply(gate, gate_bias, expert, x) : ups}, inner});
      reference::accumulate(sums, p * (scales.empty() ? 1 : scales[expert]), multiply(down, down_bias, expert, inner));
    }
    reference::store(sums, call.out);
  }
};

}  // namespace hone::op
