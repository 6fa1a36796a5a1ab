#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {
namespace {

// A model of experts may keep some layers dense.
Value dense_or_routed(Builder& builder, Value stream, Value x) {
  return (builder.weights.has(weight::kGate) ? dense_feed_forward : routed_experts)(builder, stream, x);
}

}  // namespace

void build_qwen3(Builder& builder) {
  add_decoder(builder, {.mixer = Attention(builder, {.head_norms = true}), .feed_forward = dense_feed_forward});
}

void build_qwen3_moe(Builder& builder) {
  add_decoder(builder, {.mixer = Attention(builder, {.head_norms = true}), .feed_forward = dense_or_routed});
}

// DeepStack: each of the first layers is followed by features from the middle of the vision tower.
void build_qwen3_vl(Builder& builder) {
  const Config& config = builder.config;
  const auto listed = config.section({"", "vision_config"}).find<std::vector<int>>({"", "deepstack_visual_indexes"});
  const double layers =
      listed ? static_cast<double>(listed->size()) : config.find<double>({"n_deepstack_layers", ""}).value_or(0);
  const auto after_layer = [&](Builder& builder, Value stream) {
    const int layer = builder.weights.layer();
    if (layer >= layers) return stream;
    return builder.add(builder.graph.add(op::ImageFeatures{builder.hidden, (layer + 1) * builder.hidden}), stream);
  };
  add_decoder(builder, {.mixer = Attention(builder, {.head_norms = true, .rope_sections = {24, 20, 20}}),
                        .feed_forward = dense_or_routed,
                        .feeds_on_tokens = layers >= config.count(key::kLayers),
                        .after_layer = after_layer});
}

}  // namespace hone
