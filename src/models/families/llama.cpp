// Llama, and Mistral's models, which may add a window, experts, or queries that grow with their position.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {

void build_llama(Builder& builder) {
  const Config& config = builder.config;
  add_mixtral_aliases(builder.weights);
  AttentionStyle style = llama_style(config);
  style.windows = config.architecture() != "llama" || config.gguf();  // Transformers' Llama ignores one
  const bool experts = config.find<double>(key::kExperts).value_or(0) != 0;
  add_decoder(builder,
              {.mixer = Attention(builder, style), .feed_forward = experts ? dense_or_experts() : dense_feed_forward});
}

}  // namespace hone
