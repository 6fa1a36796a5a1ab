// Phi-3 and Phi-4: a Llama with fused matrices, and LongRoPE.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {

void build_phi3(Builder& builder) {
  builder.weights.add_aliases({{"mlp.up_proj.", "mlp.gate_up_proj."}});
  add_decoder(builder, {.mixer = Attention(builder, {.windows = true}), .feed_forward = dense_or_experts()});
}

}  // namespace hone
