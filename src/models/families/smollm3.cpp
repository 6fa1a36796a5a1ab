// SmolLM3: a Llama in which every fourth layer has no RoPE.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {
namespace {

constexpr Key kRopeLayers{"attention.rope_pattern", "no_rope_layers"};  // 1 where there is RoPE, under either name
constexpr Key kInterval{"", "no_rope_layer_interval"};

bool has_rope(const Config& config, size_t layer) {
  if (!config.has_list(kRopeLayers)) return (layer + 1) % config.count(kInterval, 4) != 0;
  const std::vector<int> flags = *config.find<std::vector<int>>(kRopeLayers);
  if (layer >= flags.size()) config.invalid(kRopeLayers, "an entry for each layer");
  return flags[layer] != 0;
}

}  // namespace

void build_smollm3(Builder& builder) {
  const Attention attention(builder, llama_style(builder.config));
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    return (has_rope(builder.config, builder.weights.layer()) ? attention : attention.without_rope())(builder, stream,
                                                                                                      x);
  };
  add_decoder(builder, {.mixer = mixer, .feed_forward = dense_feed_forward});
}

}  // namespace hone
