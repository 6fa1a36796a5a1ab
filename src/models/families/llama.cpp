#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {

void build_llama(Builder& builder) {
  const Config& config = builder.config;
  // Mixtral's GGUFs also call themselves llama.
  if (config.find<double>(key::kExperts).value_or(0) != 0) config.unsupported(key::kExperts, "a Llama with experts");
  // GGUF's converter permutes the rows of q and k, which puts the elements of each pair side by side.
  const auto pairs = config.gguf() ? op::Rope::Pairs::adjacent : op::Rope::Pairs::halves;
  add_decoder(builder, {.mixer = Attention(builder, {.pairs = pairs, .shuffled_in_gguf = true}),
                        .feed_forward = dense_feed_forward});
}

}  // namespace hone
