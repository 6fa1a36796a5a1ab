#include "models/layers/feed_forward.h"

#include "models/converted.h"

#include <utility>

namespace hone {
namespace {

Value route(Builder& builder, Value x) {
  return builder.project(weight::kRouter, x, builder.config.count(key::kExperts));
}

}  // namespace

Value gated_unit(Builder& builder, Value x, int width) {
  const Value gate = builder.project(weight::kGate, x, width);
  const Value up = builder.project(weight::kUp, x, width);
  return builder.project(weight::kDown, builder.gate(builder.activation, up, gate), builder.hidden);
}

op::Moe read_experts(Builder& builder, Weight gate_up, Weight down) {
  const int count = builder.config.count(key::kExperts);
  const int width = builder.config.count(key::kExpertWidth);
  const auto read = [&](Weight weight, int rows, int columns) {
    return builder.weights.experts(weight, count, rows, columns);
  };

  op::Moe experts{.used = builder.config.count(key::kExpertsUsed), .activation = builder.activation};
  const std::vector<int64_t> by_columns{count, width, builder.hidden};  // as Qwen3-VL's are published
  if (builder.weights.has(gate_up) && width != builder.hidden && builder.weights.shape(down) == by_columns) {
    const Matrix fused = transposed(read(gate_up, builder.hidden, 2 * width), {});
    experts.gate = rows_of(fused, 0, width);
    experts.up = rows_of(fused, width, width);
    experts.down = transposed(read(down, width, builder.hidden), {});
  } else if (builder.weights.has(gate_up)) {
    const Matrix fused = read(gate_up, 2 * width, builder.hidden);
    experts.gate = slice(fused, 0, width, 2 * width);
    experts.up = slice(fused, width, width, 2 * width);
    experts.down = read(down, builder.hidden, width);
  } else {
    experts.gate = read(weight::kExpertsGate, width, builder.hidden);
    experts.up = read(weight::kExpertsUp, width, builder.hidden);
    experts.down = read(weight::kExpertsDown, builder.hidden, width);
  }
  return experts;
}

Value dense_feed_forward(Builder& builder, Value stream, Value x) {
  return builder.add(stream, gated_unit(builder, x, builder.config.count(key::kFeedForward)));
}

Value routed_experts(Builder& builder, Value stream, Value x) {
  const Value router = route(builder, x);
  op::Moe experts = read_experts(builder);
  // Converters drop the key, and llama.cpp then renormalises; Transformers' default is not to.
  experts.renormalize = builder.config.find<bool>(key::kRenormalize).value_or(builder.config.gguf());
  return builder.add(stream, builder.graph.add(std::move(experts), {x, router}));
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
  return builder.add(stream, builder.graph.add(read_experts(builder), {x, router}));
}

}  // namespace hone
