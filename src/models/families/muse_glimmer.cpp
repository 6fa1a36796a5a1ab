// Muse Glimmer: three layers in four attend to a window, and the fourth has no RoPE. Every branch ends in a norm.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {
namespace {

constexpr int kGlimmerPeriod = 4;
constexpr Key kQueryScale{"", "qk_scale_factor"};  // a GGUF has it in the queries' norm
constexpr Key kLogitScale{"logit_scale", "output_multiplier"};
constexpr Key kBranchEpsilon{"", "post_norm_eps"};
constexpr Key kLayerRopeBases{"", "layer_rope_theta"};  // 0 for no RoPE

bool has_rope(const Builder& builder, int window) {
  const size_t layer = builder.weights.layer();
  const auto bases = builder.config.find<std::vector<float>>(kLayerRopeBases);
  if (bases && layer >= bases->size()) builder.config.invalid(kLayerRopeBases, "an entry for each layer");
  return bases ? (*bases)[layer] != 0 : window > 0;
}

Value add_normed(Builder& builder, Weight weight, Value stream, Value branch) {
  op::RmsNorm norm = builder.read_norm(weight, builder.hidden);
  norm.epsilon = static_cast<float>(builder.config.positive(kBranchEpsilon, 1e-8));
  return builder.add(stream, builder.graph.add(std::move(norm), {branch}));
}

}  // namespace

void build_muse_glimmer(Builder& builder) {
  const Config& config = builder.config;
  Graph& graph = builder.graph;
  builder.weights.add_aliases({{"self_attn.g_proj.", "self_attn.gate_proj."}});
  AttentionStyle style = llama_style(config);
  style.head_norms = style.unit_norms = true;
  style.own_gate = activation::glu;
  op::Attention attend = read_attention(builder);
  attend.scale *= static_cast<float>(config.positive(kQueryScale, config.gguf() ? 1 : 3.87));
  const Attention attention(builder, style, attend, read_rope(builder, config, builder.rope, attend.head_size));

  const auto add_layer = [&](Value stream, bool last) {
    const int window = read_window(builder, kGlimmerPeriod);
    const Attention own = (has_rope(builder, window) ? attention : attention.without_rope()).with_window(window);
    const Value mixed = own(builder, kNoStream, builder.norm(weight::kMixerNorm, stream));
    stream = add_normed(builder, weight::kPostAttentionNorm, stream, mixed);
    if (last) stream = graph.add(op::KeepOutputs{}, {stream});
    const Value fed = unit(builder, builder.norm(weight::kPreFeedForwardNorm, stream));
    return add_normed(builder, weight::kPostFeedForwardNorm, stream, fed);
  };
  const op::RmsNorm unweighted{std::vector<float>(builder.hidden, 1), builder.epsilon};
  builder.norm_offset = config.gguf() ? 0 : 1;
  const Value stream = add_layers(builder, count_layers(config),
                                  graph.add(unweighted, {graph.add(builder.read_embedding())}), add_layer);

  // The last norm's weight is stored whole.
  op::RmsNorm norm{builder.weights.floats(weight::kOutputNorm, builder.hidden), builder.epsilon};
  for (float& weight : norm.weight) weight *= static_cast<float>(config.positive(kLogitScale));
  add_logits(builder, graph.add(std::move(norm), {stream}));
}

}  // namespace hone
