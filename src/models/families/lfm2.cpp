// LFM2: most layers mix tokens by a short convolution, with a gate before it and one after.

#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/feed_forward.h"

namespace hone {
namespace {

constexpr Key kShortTaps{"shortconv.l_cache", "conv_L_cache", 16};

constexpr Weight kShortIn{"shortconv.in_proj.weight", "conv.in_proj.weight"};  // the two gates, and then the input
constexpr Weight kShortWeights{"shortconv.conv.weight", "conv.conv.weight"};
constexpr Weight kShortOut{"shortconv.out_proj.weight", "conv.out_proj.weight"};

Value short_convolution(Builder& builder, Value stream, Value x) {
  Graph& graph = builder.graph;
  WeightReader& weights = builder.weights;
  const int size = builder.hidden;
  const op::Matmul all = weights.linear(kShortIn, 3 * size, size);
  const auto part = [&](int index) { return graph.add(slice(all, index * size, size, 3 * size), {x}); };
  const Value before = part(0);
  const Value after = part(1);

  const int taps = builder.config.count(kShortTaps, 3);
  const op::Conv1d convolution{taps, weights.floats(kShortWeights, size, taps), weights.bias(kShortWeights, size),
                               /*silu=*/false};
  const Value mixed = graph.add(convolution, {builder.gate(activation::bilinear, part(2), before)});
  return builder.add(stream, builder.project(kShortOut, builder.gate(activation::bilinear, mixed, after), size));
}

}  // namespace

void build_lfm2(Builder& builder) {
  builder.weights.add_aliases({{"output_norm.", "token_embd_norm."},
                               {"norm.", "embedding_norm."},
                               {"input_layernorm.", "operator_norm."},
                               {"post_attention_layernorm.", "ffn_norm."},
                               {"self_attn.q_norm.", "self_attn.q_layernorm."},
                               {"self_attn.k_norm.", "self_attn.k_layernorm."},
                               {"self_attn.o_proj.", "self_attn.out_proj."},
                               {"mlp.gate_proj.", "feed_forward.w1."},
                               {"mlp.down_proj.", "feed_forward.w2."},
                               {"mlp.up_proj.", "feed_forward.w3."},
                               {"mlp.experts.#.gate_proj.", "feed_forward.experts.#.w1."},
                               {"mlp.experts.#.down_proj.", "feed_forward.experts.#.w2."},
                               {"mlp.experts.#.up_proj.", "feed_forward.experts.#.w3."},
                               {"mlp.gate.e_score_correction_bias", "feed_forward.expert_bias"},
                               {"mlp.", "feed_forward."}});
  const Attention attention(builder, {.head_norms = true});
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    return builder.weights.has(kShortIn) ? short_convolution(builder, stream, x) : attention(builder, stream, x);
  };
  add_decoder(builder, {.mixer = mixer, .feed_forward = dense_or_experts()});
}

}  // namespace hone
