#include "models/layers/delta_net.h"

#include <cmath>
#include <utility>

#include "models/converted.h"

namespace hone {
namespace {

op::DeltaRule read_rule(Builder& builder) {
  const Config& config = builder.config;
  op::DeltaRule rule{
      .key_heads = config.count(key::kDeltaKeyHeads),
      .value_heads = config.count(key::kDeltaValueHeads),
      .key_size = config.count(key::kDeltaKeySize),
      .value_size = config.count(key::kDeltaValueSize),
      // GGUF's converter reorders the value heads, in every tensor that has them.
      .head_order = config.find<bool>(key::kDeltaTiled).value_or(config.gguf()) ? op::DeltaRule::HeadOrder::tiled
                                                                                : op::DeltaRule::HeadOrder::grouped,
  };
  rule.decay_bias = builder.weights.floats(weight::kDeltaDecayBias, rule.value_heads);
  rule.decay_rate = builder.weights.floats(weight::kDeltaDecayRate, rule.value_heads);
  if (!config.gguf()) {
    for (float& rate : rule.decay_rate) rate = -std::exp(rate);
  }
  return rule;
}

struct Projections {
  Value qkv;
  Value gate;
  Value beta;
  Value alpha;
};

// Qwen3-Next has the rows of each key head together: q, k, v and the gate in one matrix, and beta and alpha in another.
Projections project_all(Builder& builder, const op::DeltaRule& rule, Value x) {
  Graph& graph = builder.graph;
  WeightReader& weights = builder.weights;
  const int ratio = rule.value_heads / rule.key_heads;
  Projections all{};
  if (weights.has(weight::kDeltaByHead)) {
    const int values = ratio * rule.value_size;
    const int period = 2 * (rule.key_size + values);
    const op::Matmul whole = weights.linear(weight::kDeltaByHead, rule.key_heads * period, builder.hidden);
    std::vector<int> rows;
    for (const auto [first, length] :
         {std::pair{0, rule.key_size}, {rule.key_size, rule.key_size}, {2 * rule.key_size, values}}) {
      for (int i = 0; i < rule.key_heads * length; ++i) rows.push_back(i / length * period + first + i % length);
    }
    all.qkv = graph.add(op::Matmul{gathered(whole.weight, rows, padded_indices(builder.hidden))}, {x});
    all.gate = graph.add(slice(whole, period - values, values, period), {x});
  } else {
    std::tie(all.qkv, all.gate) =
        builder.project_both(x, weight::kDeltaQueryKeyValueGate, {weight::kDeltaQueryKeyValue, rule.qkv_width()},
                             {weight::kDeltaGate, rule.output_width()});
  }
  if (weights.has(weight::kDeltaGatesByHead)) {
    const op::Matmul whole = weights.linear(weight::kDeltaGatesByHead, 2 * rule.value_heads, builder.hidden);
    all.beta = graph.add(slice(whole, 0, ratio, 2 * ratio), {x});
    all.alpha = graph.add(slice(whole, ratio, ratio, 2 * ratio), {x});
  } else {
    std::tie(all.beta, all.alpha) = builder.project_both(
        x, weight::kDeltaBetaAlpha, {weight::kDeltaBeta, rule.value_heads}, {weight::kDeltaAlpha, rule.value_heads});
  }
  return all;
}

void note_head_order(WeightReader& weights, const op::DeltaRule& rule) {
  const bool tiled = rule.head_order == op::DeltaRule::HeadOrder::tiled;
  const Shuffle heads{rule.key_heads, rule.value_heads / rule.key_heads};
  const Shuffle values{heads.outer, heads.inner, rule.value_size};
  weights.note_shuffle(weight::kDeltaQueryKeyValue, tiled,
                       {heads.outer, heads.inner, values.run, rule.qkv_width() - rule.output_width()});
  weights.note_shuffle(weight::kDeltaGate, tiled, values);
  weights.note_shuffle(weight::kDeltaAlpha, tiled, heads);
  weights.note_shuffle(weight::kDeltaBeta, tiled, heads);
  weights.note_shuffle(weight::kDeltaOut, tiled, {}, values);
}

}  // namespace

bool is_delta_layer(const Builder& builder) {
  const Config& config = builder.config;
  const size_t layer = builder.weights.layer();
  if (const auto flags = config.find<std::vector<int>>(key::kRecurrentLayers)) {
    if (layer >= flags->size()) config.invalid(key::kRecurrentLayers, "an entry for each layer");
    return (*flags)[layer] != 0;
  }
  if (const auto types = config.find<std::vector<std::string>>(key::kLayerTypes)) {
    if (layer >= types->size()) config.invalid(key::kLayerTypes, "an entry for each layer");
    const std::string& type = (*types)[layer];
    if (type != "linear_attention" && type != "full_attention" && type != "qwen_sparse_attention")
      config.unsupported(key::kLayerTypes, excerpt(type));
    return type == "linear_attention";
  }
  return (layer + 1) % config.count(key::kAttentionInterval, 4) != 0;
}

Value gated_delta_net(Builder& builder, Value stream, Value x, Activation output_gate) {
  const op::DeltaRule rule = read_rule(builder);
  if (rule.value_heads % rule.key_heads != 0)
    builder.config.invalid(key::kDeltaValueHeads, "a multiple of the number of key heads");
  const int taps = builder.config.count(key::kDeltaTaps);
  auto [qkv, gate, beta, alpha] = project_all(builder, rule, x);
  qkv = builder.graph.add(op::Conv1d{taps, builder.weights.floats(weight::kDeltaTaps, rule.qkv_width(), taps)}, {qkv});
  Value mixed = builder.graph.add(rule, {qkv, alpha, beta});
  // This norm's weight is stored whole, even where the others' are offsets from 1.
  const op::RmsNorm norm{builder.weights.floats(weight::kDeltaNorm, rule.value_size), builder.epsilon};
  mixed = builder.gate(output_gate, builder.graph.add(norm, {mixed}), gate);
  const Value branch = builder.project(weight::kDeltaOut, mixed, builder.hidden);
  note_head_order(builder.weights, rule);
  return builder.add(stream, branch);
}

}  // namespace hone
