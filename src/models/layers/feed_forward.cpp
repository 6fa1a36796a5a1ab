#include "models/layers/feed_forward.h"

#include "models/converted.h"

#include <utility>

namespace hone {
namespace {

Value route(Builder& builder, Value x) {
  op::Matmul router = builder.weights.linear(weight::kRouter, builder.config.count(key::kExperts), builder.hidden);
  router.cap = static_cast<float>(builder.config.find<double>(key::kRouterCap).value_or(0));
  return builder.graph.add(std::move(router), {x});
}

// Squared ReLU is the one activation that is used without.
bool has_gates(const Builder& builder) { return builder.activation != activation::squared_reglu; }

// GGUF numbers the ways of scoring. Some files name none, and their bias gives the sigmoid away.
op::Moe::Sigmoids read_sigmoids(Builder& builder, int experts) {
  const Config& config = builder.config;
  const auto is = [&](std::string_view number, std::string_view name) {
    return config.equals(key::kScoring, number) || config.equals(key::kScoring, name);
  };
  const auto count = [&](Key key) { return config.find<double>(key).value_or(0) == 0 ? 1 : config.count(key); };
  const bool named = config.has(key::kScoring) && !config.equals(key::kScoring, "0");
  const bool biased = builder.weights.has(weight::kRouterBias);
  if (named ? is("2", R"("sigmoid")") : biased) {
    return {biased ? builder.weights.floats(weight::kRouterBias, experts) : std::vector<float>(experts),
            count(key::kExpertGroups), count(key::kExpertGroupsUsed)};
  }
  if (named && !is("1", R"("softmax")")) config.unsupported(key::kScoring, "that scoring of experts");
  if (count(key::kExpertGroups) > count(key::kExpertGroupsUsed))
    config.unsupported(key::kExpertGroups, "groups with a softmax");
  return {};
}

}  // namespace

Value gated_unit(Builder& builder, Value x, int width) {
  const Value gate = builder.project(weight::kGate, x, width);
  const Value up = builder.project(weight::kUp, x, width);
  return builder.project(weight::kDown, builder.gate(builder.activation, up, gate), builder.hidden);
}

Value unit(Builder& builder, Value x, const UnitWeights& weights) {
  const int rows = builder.weights.rows(weights.up);
  if (!has_gates(builder))
    return builder.project(weights.down, builder.activate(builder.activation, builder.project(weights.up, x, rows)),
                           builder.hidden);
  const auto [gate, up] = builder.weights.has(weights.gate)
                              ? std::pair{builder.project(weights.gate, x, rows), builder.project(weights.up, x, rows)}
                              : builder.project_both(x, weights.up, {{}, rows / 2}, {{}, rows / 2});
  return builder.project(weights.down, builder.gate(builder.activation, up, gate), builder.hidden);
}

op::Moe read_experts(Builder& builder, int size, Weight gate_up, Weight down) {
  const Config& config = builder.config;
  const int count = config.count(key::kExperts);
  const int width = config.count(config.has(key::kExpertWidth) || !config.has(key::kFeedForward) ? key::kExpertWidth
                                                                                                 : key::kFeedForward);
  const auto read = [&](Weight weight, int rows, int columns) {
    return builder.weights.experts(weight, count, rows, columns);
  };
  op::Moe experts{.used = config.count(key::kExpertsUsed), .activation = builder.activation};
  if (builder.weights.has(gate_up)) {
    const std::vector<int64_t> by_columns{count, width, size};  // as Qwen3-VL's are published
    const bool turned = width != size && builder.weights.shape(down) == by_columns;
    const Matrix fused = turned ? transposed(read(gate_up, size, 2 * width), {}) : read(gate_up, 2 * width, size);
    experts.gate = slice(fused, 0, width, 2 * width);
    experts.up = slice(fused, width, width, 2 * width);
    experts.down = turned ? transposed(read(down, width, size), {}) : read(down, size, width);
  } else {
    if (has_gates(builder)) experts.gate = read(weight::kExpertsGate, width, size);
    experts.up = read(weight::kExpertsUp, width, size);
    experts.down = read(weight::kExpertsDown, size, width);
  }
  experts.scales = std::exchange(experts.down.scales, {});
  return experts;
}

Value experts_of(Builder& builder, Value x, Value input, bool renormalize_by_default) {
  const Config& config = builder.config;
  op::Moe experts = read_experts(builder, builder.graph[input].width);
  experts.renormalize = config.find<bool>(key::kRenormalize).value_or(renormalize_by_default);
  experts.sigmoids = read_sigmoids(builder, experts.up.count);
  if (const auto scale = static_cast<float>(config.find<double>(key::kExpertScale).value_or(1));
      scale != 0 && scale != 1) {
    experts.scales.resize(experts.up.count, 1);
    for (float& own : experts.scales) own *= scale;
  }
  const Value logits = route(builder, x);
  return builder.graph.add(std::move(experts), {input, logits});
}

void add_mixtral_aliases(WeightReader& weights) {
  weights.add_aliases({{"mlp.experts.#.gate_proj.", "block_sparse_moe.experts.#.w1."},
                       {"mlp.experts.#.down_proj.", "block_sparse_moe.experts.#.w2."},
                       {"mlp.experts.#.up_proj.", "block_sparse_moe.experts.#.w3."},
                       {"mlp.gate.", "block_sparse_moe.gate."},
                       {"ffn_gate_exps.", "ffn_gate.#."},
                       {"ffn_down_exps.", "ffn_down.#."},
                       {"ffn_up_exps.", "ffn_up.#."}});
}

Sublayer dense_or_experts(bool renormalize_by_default) {
  return [=](Builder& builder, Value stream, Value x) {
    if (!builder.weights.has(weight::kRouter)) return builder.add(stream, unit(builder, x));
    if (builder.weights.has(weight::kSharedDown)) stream = builder.add(stream, unit(builder, x, kSharedUnit));
    return builder.add(stream, experts_of(builder, x, x, renormalize_by_default));
  };
}

Value dense_feed_forward(Builder& builder, Value stream, Value x) {
  return builder.add(stream, gated_unit(builder, x, builder.config.count(key::kFeedForward)));
}

Value routed_experts(Builder& builder, Value stream, Value x) {
  // Converters drop the key, and llama.cpp then renormalises; Transformers' default is not to.
  return builder.add(stream, experts_of(builder, x, x, builder.config.gguf()));
}

Value routed_and_shared_experts(Builder& builder, Value stream, Value x) {
  const int width = builder.config.count(key::kSharedWidth);
  const Value router = route(builder, x);
  const Value gate = builder.project(weight::kSharedGate, x, width);
  const Value up = builder.project(weight::kSharedUp, x, width);
  const Value shared_logit = builder.project(weight::kSharedRouter, x, 1);

  // The shared expert is added first, since it need not wait for the router.
  const Value shared = builder.project(weight::kSharedDown, builder.gate(activation::swiglu, up, gate), builder.hidden);
  stream = builder.add(stream, builder.gate(activation::glu, shared, shared_logit));
  return builder.add(stream, builder.graph.add(read_experts(builder, builder.hidden), {x, router}));
}

}  // namespace hone
