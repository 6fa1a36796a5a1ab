// MiniMax-M2: experts in every layer, and norms over all the queries and all the keys.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {

void build_minimax_m2(Builder& builder) {
  add_mixtral_aliases(builder.weights);
  builder.weights.add_aliases({{"mlp.gate.e_score", "block_sparse_moe.e_score"}, {"mlp.gate.e_score", "mlp.e_score"}});
  add_decoder(builder, {.mixer = Attention(builder, {.row_norms = true}), .feed_forward = dense_or_experts()});
}

}  // namespace hone
