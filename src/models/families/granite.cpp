// Granite 3 and 4: a Llama with scaled embeddings, branches and logits. In the hybrids, most layers are Mamba-2, and
// attention has no RoPE.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"
#include "models/layers/mamba2.h"

namespace hone {
namespace {

constexpr Key kEmbeddingScale{"embedding_scale", "embedding_multiplier"};
constexpr Key kBranchScale{"residual_scale", "residual_multiplier"};
constexpr Key kLogitDivisor{"logit_scale", "logits_scaling"};
constexpr Key kPositionKind{"", "position_embedding_type"};
constexpr Key kHasRope{"rope.scaling.finetuned", ""};

bool has_rope(const Config& config) {
  if (config.architecture() == "granitemoehybrid") return config.equals(kPositionKind, R"("rope")");
  return config.find<bool>(kHasRope).value_or(true);
}

}  // namespace

void build_granite(Builder& builder) {
  const Config& config = builder.config;
  builder.weights.add_aliases({{"mlp.gate.", "block_sparse_moe.router.layer."},
                               {"mlp.experts.gate_up_proj", "block_sparse_moe.input_linear.weight"},
                               {"mlp.experts.down_proj", "block_sparse_moe.output_linear.weight"},
                               {"mlp.up_proj.", "shared_mlp.input_linear."},
                               {"mlp.down_proj.", "shared_mlp.output_linear."},
                               {"mlp.shared_expert.up_proj.", "shared_mlp.input_linear."},
                               {"mlp.shared_expert.down_proj.", "shared_mlp.output_linear."}});
  builder.branch_scale = static_cast<float>(config.positive(kBranchScale, 1));
  const Attention rotary(builder, llama_style(config));
  const Attention attention = has_rope(config) ? rotary : rotary.without_rope();
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    return is_mamba2_layer(builder) ? mamba2(builder, stream, x, /*norm_by_group=*/false)
                                    : attention(builder, stream, x);
  };
  const Value embedded =
      builder.graph.add(builder.read_embedding(static_cast<float>(config.positive(kEmbeddingScale, 1))));
  add_decoder(builder, {.mixer = mixer,
                        .feed_forward = dense_or_experts(),
                        .embedded = embedded,
                        .logit_scale = static_cast<float>(1 / config.positive(kLogitDivisor, 1))});
}

}  // namespace hone
