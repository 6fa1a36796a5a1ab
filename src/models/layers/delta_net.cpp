#include "models/layers/delta_net.h"

#include <cmath>
#include <utility>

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

struct Projection {
  Weight weight;
  int rows;
};

// Two projections of `x`, whose matrices a file may hold one above the other as `fused`.
std::pair<Value, Value> project_both(Builder& builder, Value x, Weight fused, Projection first, Projection second) {
  if (!builder.weights.has(fused)) {
    return {builder.project(first.weight, x, first.rows), builder.project(second.weight, x, second.rows)};
  }
  const int rows = first.rows + second.rows;
  const op::Matmul whole = builder.weights.linear(fused, rows, builder.hidden);
  return {builder.graph.add(slice(whole, 0, first.rows, rows), {x}),
          builder.graph.add(slice(whole, first.rows, second.rows, rows), {x})};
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

Value gated_delta_net(Builder& builder, Value stream, Value x) {
  const op::DeltaRule rule = read_rule(builder);
  const int inner = rule.value_heads * rule.value_size;
  const int channels = 2 * rule.key_heads * rule.key_size + inner;
  const int taps = builder.config.count(key::kDeltaTaps);

  auto [qkv, gate] = project_both(builder, x, weight::kDeltaQueryKeyValueGate, {weight::kDeltaQueryKeyValue, channels},
                                  {weight::kDeltaGate, inner});
  const auto [beta, alpha] = project_both(builder, x, weight::kDeltaBetaAlpha, {weight::kDeltaBeta, rule.value_heads},
                                          {weight::kDeltaAlpha, rule.value_heads});

  qkv = builder.graph.add(op::Conv1d{taps, builder.weights.floats(weight::kDeltaTaps, channels, taps)}, {qkv});
  Value mixed = builder.graph.add(rule, {qkv, alpha, beta});
  // This norm's weight is stored whole, even where the others' are offsets from 1.
  const op::RmsNorm norm{builder.weights.floats(weight::kDeltaNorm, rule.value_size), builder.epsilon};
  mixed = builder.gate(activation::swiglu, builder.graph.add(norm, {mixed}), gate);
  const Value branch = builder.project(weight::kDeltaOut, mixed, builder.hidden);
  note_head_order(builder.weights, rule);
  return builder.add(stream, branch);
}

}  // namespace hone
