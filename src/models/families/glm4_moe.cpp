// GLM-4.5 to 4.7: DeepSeek-V3's experts, with plain attention whose RoPE covers half of a head.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {

void build_glm4_moe(Builder& builder) {
  builder.weights.add_aliases({{"mlp.shared_expert.", "mlp.shared_experts."}});
  const AttentionStyle style{.head_norms = builder.weights.has(weight::kQueryNorm), .rope_fraction = 0.5};
  add_decoder(builder,
              {Attention(builder, style), dense_or_experts(!builder.config.gguf()), weight::kPostAttentionNorm});
}

}  // namespace hone
