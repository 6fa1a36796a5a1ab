#include "models/builder.h"

namespace hone {

Builder::Builder(const Config& config, WeightReader& weights, Activation activation, const RopeScaling& rope)
    : config(config),
      weights(weights),
      hidden(config.count(key::kHidden)),
      vocabulary(weights.rows(weight::kEmbedding)),
      context(config.count(key::kContext)),
      most_context(context),
      epsilon(static_cast<float>(config.positive(key::kEpsilon))),
      activation(activation),
      rope(rope) {}

op::Embedding Builder::read_embedding(float scale) {
  return {weights.linear(weight::kEmbedding, vocabulary, hidden).weight, scale};
}

Value Builder::project(Weight weight, Value x, int rows) {
  return graph.add(weights.linear(weight, rows, graph[x].width), {x});
}

op::RmsNorm Builder::read_norm(Weight weight, int size) {
  op::RmsNorm norm{weights.floats(weight, size), epsilon};
  for (float& element : norm.weight) element += norm_offset;
  return norm;
}

}  // namespace hone
