#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/delta_net.h"
#include "models/layers/feed_forward.h"

// Qwen3-Next, Qwen3.5 and Qwen3.6: mostly Gated DeltaNet, with gated attention every few layers.
namespace hone {
namespace {

constexpr AttentionStyle kStyle{
    .head_norms = true, .gated = true, .rope_fraction = 0.25, .rope_sections = {11, 11, 10}};

void build_hybrid(Builder& builder, const Sublayer& feed_forward) {
  builder.norm_offset = builder.config.gguf() ? 0 : 1;
  const Attention attention(builder, kStyle);
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    return is_delta_layer(builder) ? gated_delta_net(builder, stream, x) : attention(builder, stream, x);
  };
  add_decoder(builder, {.mixer = mixer, .feed_forward = feed_forward, .feed_forward_norm = weight::kPostAttentionNorm});
}

std::optional<Predictor> predict_hybrid(Builder& builder, const Sublayer& feed_forward) {
  builder.norm_offset = builder.config.gguf() ? 0 : 1;
  return make_predictor(builder,
                        [&] { return Decoder{Attention(builder, kStyle), feed_forward, weight::kPostAttentionNorm}; });
}

}  // namespace

void build_qwen35(Builder& builder) { build_hybrid(builder, dense_feed_forward); }
void build_qwen35_moe(Builder& builder) { build_hybrid(builder, routed_and_shared_experts); }

std::optional<Predictor> predict_qwen35(Builder& builder) { return predict_hybrid(builder, dense_feed_forward); }
std::optional<Predictor> predict_qwen35_moe(Builder& builder) {
  return predict_hybrid(builder, routed_and_shared_experts);
}

}  // namespace hone
