#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

// Gemma 3 and 4: five layers in six attend to a window, and every branch ends in a norm of its own.
namespace hone {
namespace {

constexpr int kWindowPeriod = 6;

constexpr Key kSquaredScaleDivisor{"", "query_pre_attn_scalar"};
constexpr Key kAttentionCap{"attn_logit_softcapping", "attn_logit_softcapping"};
constexpr Key kSharingLayers{"attention.shared_kv_layers", "num_kv_shared_layers"};
constexpr Key kLayerInputWidth{"embedding_length_per_layer_input", "hidden_size_per_layer_input"};

constexpr Weight kLayerScale{"layer_output_scale.weight", "layer_scalar"};

constexpr Weight kPostDenseNorm{"post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight"};
constexpr Weight kPreExpertsNorm{"pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight"};
constexpr Weight kPostExpertsNorm{"post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight"};
constexpr Weight kRouter{"ffn_gate_inp.weight", "router.proj.weight"};
constexpr Weight kRouterNorm{"ffn_gate_inp.scale", "router.scale"};
constexpr Weight kExpertScales{"ffn_down_exps.scale", "router.per_expert_scale"};
constexpr Weight kExpertsGateUp{"ffn_gate_up_exps.weight", "experts.gate_up_proj"};
constexpr Weight kExpertsDown{"ffn_down_exps.weight", "experts.down_proj"};

constexpr Weight kLayerEmbeddings{"per_layer_token_embd.weight", "embed_tokens_per_layer.weight", Weight::Scope::trunk};
constexpr Weight kLayerProjections{"per_layer_model_proj.weight", "per_layer_model_projection.weight",
                                   Weight::Scope::trunk};
constexpr Weight kLayerProjectionNorm{"per_layer_proj_norm.weight", "per_layer_projection_norm.weight",
                                      Weight::Scope::trunk};
constexpr Weight kLayerInputGate{"inp_gate.weight", "per_layer_input_gate.weight"};
constexpr Weight kLayerInputOut{"proj.weight", "per_layer_projection.weight"};
constexpr Weight kPostLayerInputNorm{"post_norm.weight", "post_per_layer_input_norm.weight"};

float root(int count) { return std::sqrt(static_cast<float>(count)); }

using Mask = op::Attention::Mask;
using Masks = std::array<Mask, 2>;

// Layers with a window and those without differ in their heads and RoPE.
class Mixer {
 public:
  // `masks` are those of the layers without a window, and with one.
  Mixer(const Config& config, AttentionStyle style, double scale, Masks masks)
      : style_(style), scale_(static_cast<float>(scale)), masks_(masks) {
    if (config.find<double>(kAttentionCap).value_or(0) != 0) config.unsupported(kAttentionCap, "capped attention");
    const bool shares = config.find<double>(kSharingLayers).value_or(0) != 0;
    first_sharing_ = config.count(key::kLayers) - (shares ? config.count(kSharingLayers) : 0);
  }

  Value operator()(Builder& builder, Value stream, Value x) {
    const int window = read_window(builder, kWindowPeriod);
    auto& [attention, cached] = kinds_[window > 0 ? 1 : 0];
    if (!attention) attention = describe(builder, window);
    // The last layers may attend to the keys and values of the latest of their kind.
    if (builder.weights.layer() < first_sharing_) {
      cached.reset();
    } else {
      for (const Weight unused : {weight::kKey, weight::kValue, weight::kKeyNorm}) builder.weights.ignore(unused);
    }
    return builder.add(stream, builder.norm(weight::kPostAttentionNorm, attention->branch(builder, x, cached)));
  }

 private:
  struct Kind {
    std::optional<Attention> attention;
    std::optional<Attention::Cached> cached;
  };

  // The tensors give the heads' shape more simply than the several ways in which configurations do.
  Attention describe(Builder& builder, int window) const {
    const Config& config = builder.config;
    const WeightReader& weights = builder.weights;
    const int size = weights.head_size(weight::kQueryNorm);
    const int heads = config.count(key::kHeads);
    const bool fused = weights.has(weight::kQueryKeyValue);
    const int kv_heads =
        fused ? (weights.rows(weight::kQueryKeyValue) / size - heads) / 2 : weights.rows(weight::kKey) / size;
    op::Attention attend{heads, std::max(kv_heads, 1), size, scale_, window, {}, /*prefers_f16_cache=*/true};
    attend.mask = masks_[window > 0 ? 1 : 0];
    if (attend.mask == Mask::bidirectional && window > 0) attend.window = window / 2 + 1;  // the file counts both sides
    AttentionStyle style = style_;
    style.values_are_keys = style.value_norm && !fused && !weights.has(weight::kValue);
    if (window > 0 && !config.has(key::kWindowRope)) {
      return {builder, style, attend, plain_rope(config.positive(key::kWindowRopeBase, 1e4), size / 2)};
    }
    const Config rope = config.section(window > 0 ? key::kWindowRope : key::kFullRope);
    return {builder, style, attend, read_rope(builder, rope, window > 0 ? RopeScaling{} : builder.rope, size)};
  }

  AttentionStyle style_;
  float scale_;
  Masks masks_;
  int first_sharing_;
  std::array<Kind, 2> kinds_;
};

// These take the stream, not the dense unit's norm of it.
Value experts_branch(Builder& builder, Value stream) {
  op::RmsNorm for_router = builder.read_norm(kRouterNorm, builder.hidden);
  for (float& weight : for_router.weight) weight /= root(builder.hidden);
  op::Moe experts = read_experts(builder, builder.hidden, kExpertsGateUp, kExpertsDown);
  // In a GGUF, these are also where a scaled type has its own.
  std::vector<float> scales = builder.weights.floats(kExpertScales, experts.up.count);
  if (!builder.config.gguf()) std::ranges::transform(experts.scales, scales, scales.begin(), std::multiplies());
  experts.scales = std::move(scales);
  const Value logits = builder.project(kRouter, builder.graph.add(std::move(for_router), {stream}), experts.up.count);
  const Value x = builder.norm(kPreExpertsNorm, stream);
  return builder.norm(kPostExpertsNorm, builder.graph.add(std::move(experts), {x, logits}));
}

Value feed_forward_branch(Builder& builder, Value stream, Value x) {
  Value y = gated_unit(builder, x, builder.weights.rows(weight::kGate));
  if (builder.weights.has(kRouter)) {
    y = builder.norm(kPostDenseNorm, y);
    y = builder.add(y, experts_branch(builder, stream));
  }
  return builder.norm(weight::kPostFeedForwardNorm, y);
}

// The small models give each layer an input of its own: a row of a second table, and a projection of the embedding.
Value layer_input_branch(Builder& builder, Value stream, Value embedded) {
  Graph& graph = builder.graph;
  WeightReader& weights = builder.weights;
  const int layers = builder.config.count(key::kLayers);
  const int width = builder.config.count(kLayerInputWidth);

  const Matrix table = weights.linear(kLayerEmbeddings, weights.rows(kLayerEmbeddings), layers * width).weight;
  const Value own = graph.add(op::Embedding{with_columns(table, width), root(width), layers, weights.layer()});

  // The projection is to be divided by root(hidden), which its norm undoes but for epsilon.
  op::RmsNorm norm = builder.read_norm(kLayerProjectionNorm, width);
  norm.epsilon *= static_cast<float>(builder.hidden);
  const op::Matmul all = weights.linear(kLayerProjections, layers * width, builder.hidden);
  const Value projected = graph.add(slice(all, weights.layer() * width, width, layers * width), {embedded});
  const Value input = graph.add(op::add(1 / root(2)), {graph.add(std::move(norm), {projected}), own});

  const Value gated = builder.gate(builder.activation, input, builder.project(kLayerInputGate, stream, width));
  return builder.norm(kPostLayerInputNorm, builder.project(kLayerInputOut, gated, builder.hidden));
}

void build_gemma(Builder& builder, AttentionStyle style, double attention_scale, Masks masks) {
  const Value embedded = builder.graph.add(builder.read_embedding(root(builder.hidden)));
  const bool layer_inputs = builder.weights.has(kLayerEmbeddings) || builder.weights.has(kLayerProjections);
  const auto feed_forward = [&](Builder& builder, Value stream, Value x) {
    Value branch = feed_forward_branch(builder, stream, x);
    if (layer_inputs) {
      stream = builder.add(stream, branch);
      branch = layer_input_branch(builder, stream, embedded);
    }
    const float scale = builder.weights.has(kLayerScale) ? builder.weights.floats(kLayerScale, 1)[0] : 1;
    return builder.graph.add(op::add(scale), {branch, stream});
  };
  add_decoder(builder, {Mixer(builder.config, style, attention_scale, masks), feed_forward, weight::kPreFeedForwardNorm,
                        embedded, layer_inputs});
}

}  // namespace

void build_gemma3(Builder& builder) {
  const Config& config = builder.config;
  builder.norm_offset = config.gguf() ? 0 : 1;
  // A GGUF does not give the divisor. It is the head's size, except in the 27B model, which has 62 layers.
  const int head =
      config.count(key::kLayers) == 62 ? builder.hidden / config.count(key::kHeads) : config.count(key::kHeadSize, 256);
  const double divisor = config.positive(kSquaredScaleDivisor, config.gguf() ? head : 256);
  const bool embeds = builder.pooler && config.find<bool>(key::kBidirectional).value_or(config.gguf());
  const Mask mask = embeds ? Mask::bidirectional : builder.pooler ? Mask::causal : Mask::images;
  build_gemma(builder, {.head_norms = true}, 1 / std::sqrt(divisor), {mask, mask});
  builder.most_context = builder.context;  // which already counts its linear scaling
}

// In the large models, which have no inputs by layer, an image's tokens see each other through the windows.
void build_gemma4(Builder& builder) {
  const bool whole_images = builder.config.gguf() ? !builder.weights.has(kLayerProjections)
                                                  : builder.config.equals(key::kBidirectional, R"("vision")");
  build_gemma(builder, {.head_norms = true, .value_norm = true}, 1,
              {Mask::causal, whole_images ? Mask::images : Mask::causal});
}

}  // namespace hone
