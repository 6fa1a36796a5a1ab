// Laguna: three layers in four attend to a window, with more heads and RoPE of their own. A softplus gates attention.

#include <map>

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {
namespace {

constexpr int kLagunaPeriod = 4;
constexpr Key kLayerHeads{"attention.head_count", "num_attention_heads_per_layer"};
constexpr Key kWindowRopeWidth{"rope.dimension_count_swa", ""};
constexpr Key kWeighsInputs{"", "moe_apply_router_weight_on_input"};

RopeSettings layer_rope(Builder& builder, bool windowed, int head_size) {
  const Config& config = builder.config;
  if (windowed && config.gguf()) {
    const double base = config.positive(key::kWindowRopeBase, config.positive(key::kRopeBase, 1e4));
    return plain_rope(base, config.count(kWindowRopeWidth, head_size) / 2);
  }
  return read_rope(builder, config.section(windowed ? key::kWindowRope : key::kFullRope),
                   windowed ? RopeScaling{} : builder.rope, head_size);
}

}  // namespace

void build_laguna(Builder& builder) {
  const Config& config = builder.config;
  if (config.equals(kWeighsInputs, "true")) config.unsupported(kWeighsInputs, "that routing");
  builder.weights.add_aliases(
      {{"mlp.gate.e_score", "mlp.experts.e_score"}, {"mlp.shared_expert.", "mlp.shared_experts."}});

  std::map<std::pair<int, int>, Attention> kinds;  // by window and heads
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    op::Attention attend = read_attention(builder);
    attend.window = read_window(builder, kLagunaPeriod, /*first_is_full=*/true);
    attend.heads = config.layer_count(kLayerHeads, builder.weights.layer(), attend.heads);
    const AttentionStyle style{.head_norms = true, .own_gate = activation::softplus_glu};
    const RopeSettings rope = layer_rope(builder, attend.window > 0, attend.head_size);
    return kinds.try_emplace({attend.window, attend.heads}, builder, style, attend, rope)
        .first->second(builder, stream, x);
  };
  add_decoder(builder, {.mixer = mixer, .feed_forward = dense_or_experts()});
}

}  // namespace hone
