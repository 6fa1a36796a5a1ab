// Nemotron-H and Nemotron 3. A layer is one of four things: Mamba-2, attention with no RoPE, a dense unit, or experts.
// Its units have squared ReLU and no gate.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"
#include "models/layers/mamba2.h"

namespace hone {
namespace {

constexpr Key kUnitActivation{"", "mlp_hidden_act"};
constexpr Key kMambaActivation{"", "mamba_hidden_act"};

// The larger models' experts work on a narrower row.
constexpr Weight kToLatent{"ffn_latent_down.weight", "mixer.fc1_latent_proj.weight"};
constexpr Weight kFromLatent{"ffn_latent_up.weight", "mixer.fc2_latent_proj.weight"};

void use_own_names(Builder& builder) {
  WeightReader& weights = builder.weights;
  weights.add_aliases({{"embed_tokens.", "embeddings."},
                       {"norm.", "norm_f."},
                       {"input_layernorm.", "norm."},
                       {"mamba.", "mixer."},
                       {"self_attn.", "mixer."},
                       {"mlp.shared_expert.", "mixer.shared_experts."},
                       {"mlp.", "mixer."}});
  if (!weights.has(weight::kEmbedding) && !builder.config.gguf()) weights.use_prefixes("backbone.", "layers.");
}

Value feed_forward(Builder& builder, Value stream, Value x) {
  if (!builder.weights.has(kToLatent)) return dense_or_experts()(builder, stream, x);
  stream = builder.add(stream, unit(builder, x, kSharedUnit));
  const Value mixed = experts_of(builder, x, builder.project(kToLatent, x, builder.weights.rows(kToLatent)));
  return builder.add(stream, builder.project(kFromLatent, mixed, builder.hidden));
}

}  // namespace

void build_nemotron_h(Builder& builder) {
  const Config& config = builder.config;
  for (const auto& [key, name] : {std::pair{kUnitActivation, "relu2"}, {kMambaActivation, "silu"}}) {
    if (config.find<std::string>(key).value_or(name) != name) config.unsupported(key, "that activation");
  }
  use_own_names(builder);
  const Attention attention = Attention(builder, {}).without_rope();
  const auto add_layer = [&](Value stream, bool last) {
    const bool mixes = is_mamba2_layer(builder) || builder.weights.has(weight::kAttentionOut);
    if (last && !mixes) stream = builder.graph.add(op::KeepOutputs{}, {stream});
    const Value x = builder.norm(weight::kMixerNorm, stream);
    if (!mixes) return feed_forward(builder, stream, x);
    stream =
        is_mamba2_layer(builder) ? mamba2(builder, stream, x, /*norm_by_group=*/true) : attention(builder, stream, x);
    return last ? builder.graph.add(op::KeepOutputs{}, {stream}) : stream;
  };
  const auto types = config.find<std::vector<std::string>>(key::kLayerTypes);
  const int layers = types && !types->empty() ? static_cast<int>(types->size()) : count_layers(config);
  const Value stream = add_layers(builder, layers, builder.graph.add(builder.read_embedding()), add_layer);
  add_logits(builder, builder.norm(weight::kOutputNorm, stream));
}

}  // namespace hone
