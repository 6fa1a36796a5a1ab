#pragma once

#include "base/memory_file.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"
#include "graph/ops/rms_norm.h"

namespace hone::op {

// (x) -> weight * (x - mean(x)) / sqrt(variance(x) + epsilon) + bias.
struct LayerNorm {
  std::vector<float> weight;
  std::vector<float> bias;
  float epsilon = 0;

  [[nodiscard]] int width() const { return static_cast<int>(weight.size()); }

  int64_t shape(Shapes& in) const {
    in.begin("a layer norm", 1);
    in.floats("the weight", weight, in[0]);
    in.floats("the bias", bias, in[0]);
    in.require(epsilon > 0 && epsilon <= 1, "epsilon", epsilon);
    return in[0];
  }

  void reference(const ReferenceCall& call) const {
    const In x = call.inputs[0];
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width();
    double squares = 0;
    for (const float element : x) squares += (element - mean) * (element - mean);
    const double scale = 1 / std::sqrt(squares / width() + epsilon);
    for (int i = 0; i < width(); ++i) call.out[i] = static_cast<float>((x[i] - mean) * scale * weight[i] + bias[i]);
  }

  // The RMS norm of the centred row. A row of ones gives the sum.
  Value decompose(auto& graph, std::span<const Value> inputs) const {
    const float one = 1;
    const auto ones = std::make_shared<MemoryFile>(std::string(reinterpret_cast<const char*>(&one), sizeof one));
    const Value sum = graph.add(Matmul{{"ones", Type::f32, 1, width(), 1, {{ones}}}}, {inputs[0]});
    const auto x = Expr::operand;
    const Value centred = graph.add(Elementwise{x(0) - x(1) / static_cast<float>(width()), 2}, {inputs[0], sum});
    return graph.add(Elementwise{x(0) + x(1), 1, {bias}}, {graph.add(RmsNorm{weight, epsilon}, {centred})});
  }
};

}  // namespace hone::op
