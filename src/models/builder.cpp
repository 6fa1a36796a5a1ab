#include "models/builder.h"

namespace hone {

Value GraphBuilder::project(Weight weight, Value x, int rows) {
  return graph.add(weights.linear(weight, rows, graph[x].width), {x});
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

Builder::Builder(const Config& config, WeightReader& weights, Activation activation, const RopeScaling& rope)
    : GraphBuilder(
          config, weights,
          config.positive(config.has(key::kEpsilon) || !config.has(key::kLayerNormEpsilon) ? key::kEpsilon
                                                                                           : key::kLayerNormEpsilon)),
      hidden(config.count(key::kHidden)),
      context(config.count(key::kContext)),
      most_context(context),
      activation(activation),
      rope(rope) {}

op::Embedding Builder::read_embedding(float scale) {
  return {
      .table = weights.linear(weight::kEmbedding, vocabulary(), hidden).weight, .scale = scale, .takes_images = true};
}

}  // namespace hone
