#include "models/builder.h"

namespace hone {

Value GraphBuilder::project(Weight weight, Value x, int rows) {
  return graph.add(weights.linear(weight, rows, graph[x].width), {x});
}

std::pair<Value, Value> GraphBuilder::project_both(Value x, Weight fused, Projection first, Projection second) {
  if (!weights.has(fused)) return {project(first.weight, x, first.rows), project(second.weight, x, second.rows)};
  const int rows = first.rows + second.rows;
  const op::Matmul whole = weights.linear(fused, rows, graph[x].width);
  return {graph.add(slice(whole, 0, first.rows, rows), {x}),
          graph.add(slice(whole, first.rows, second.rows, rows), {x})};
}

Value GraphBuilder::group_norm(std::vector<float> weight, Value x, int size) {
  if (std::ssize(weight) == size) return graph.add(op::RmsNorm{std::move(weight), epsilon}, {x});
  const Value normed = graph.add(op::RmsNorm{std::vector<float>(size, 1), epsilon}, {x});
  return graph.add(op::Elementwise{Expr::operand(0) * Expr::operand(1), 1, {std::move(weight)}}, {normed});
}

Value GraphBuilder::add(Value stream, Value branch) {
  if (stream == kNoStream) return branch;
  if (branch_scale == 1) return graph.add(op::add(), {branch, stream});
  const auto x = Expr::operand;
  return graph.add(op::Elementwise{multiply_add(x(0), x(2), x(1)), 2, {{branch_scale}}}, {branch, stream});
}

op::RmsNorm GraphBuilder::read_norm(Weight weight, int size) {
  op::RmsNorm norm{weights.floats(weight, size), epsilon};
  for (float& element : norm.weight) element += norm_offset;
  return norm;
}

Value GraphBuilder::layer_norm(Weight weight, Value x) {
  const int width = graph[x].width;
  return graph.add(op::LayerNorm{weights.floats(weight, width), weights.bias(weight, width), epsilon}, {x});
}

Builder::Builder(const Config& config, WeightReader& weights, Activation activation, const EngineOptions& options)
    : GraphBuilder(
          config, weights,
          config.positive(config.has(key::kEpsilon) || !config.has(key::kLayerNormEpsilon) ? key::kEpsilon
                                                                                           : key::kLayerNormEpsilon)),
      hidden(config.count(key::kHidden)),
      context(config.count(key::kContext)),
      most_context(context),
      activation(activation),
      rope(options.rope),
      asked_context(options.context) {}

op::Embedding Builder::read_embedding(float scale) {
  return {
      .table = weights.linear(weight::kEmbedding, vocabulary(), hidden).weight, .scale = scale, .takes_images = true};
}

}  // namespace hone
