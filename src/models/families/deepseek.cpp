// DeepSeek-V3 and GLM-4.7-Flash: latent attention, and after the first layers, experts with a shared one.

#include "models/families/families.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"
#include "models/layers/latent_attention.h"

namespace hone {

void build_deepseek(Builder& builder) {
  builder.weights.add_aliases({{"mlp.shared_expert.", "mlp.shared_experts."}});
  // A GGUF has the key for renormalising only where it is true.
  add_decoder(builder, {.mixer = LatentAttention(builder), .feed_forward = dense_or_experts(!builder.config.gguf())});
}

}  // namespace hone
