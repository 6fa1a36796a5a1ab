#include "models/layers/latent_attention.h"

#include <cmath>

#include "models/converted.h"
#include "models/layers/attention.h"

namespace hone {
namespace {

constexpr Key kLatentSize{"attention.kv_lora_rank", "kv_lora_rank"};
constexpr Key kRopeSize{"rope.dimension_count", "qk_rope_head_dim"};
constexpr Key kRopeInterleaved{"", "rope_interleave"};

constexpr Weight kQueryDown{"attn_q_a.weight", "self_attn.q_a_proj.weight"};
constexpr Weight kQueryLatentNorm{"attn_q_a_norm.weight", "self_attn.q_a_layernorm.weight"};
constexpr Weight kQueryUp{"attn_q_b.weight", "self_attn.q_b_proj.weight"};
constexpr Weight kLatentAndRope{"attn_kv_a_mqa.weight", "self_attn.kv_a_proj_with_mqa.weight"};
constexpr Weight kLatentNorm{"attn_kv_a_norm.weight", "self_attn.kv_a_layernorm.weight"};
constexpr Weight kKeysAndValues{"attn_kv_b.weight", "self_attn.kv_b_proj.weight"};
constexpr Weight kKeysTransposed{"attn_k_b.weight", ""};
constexpr Weight kHeadValues{"attn_v_b.weight", ""};

struct HeadMatrices {
  Matrix keys;    // [head][latent][key size]
  Matrix values;  // [head][value size][latent]
};

// Transformers and the first GGUFs have them in one matrix.
HeadMatrices read_head_matrices(WeightReader& weights, int heads, int latent, int key_size) {
  if (weights.has(kKeysTransposed)) {
    weights.ignore(kKeysAndValues);
    const std::vector<int64_t>& shape = weights.shape(kHeadValues);
    const auto value_size =
        static_cast<int>(std::clamp<int64_t>(shape.size() > 1 ? shape.end()[-2] : 1, 1, kMaxHeadSize));
    return {weights.experts(kKeysTransposed, heads, latent, key_size),
            weights.experts(kHeadValues, heads, value_size, latent)};
  }
  const int rows = std::max(weights.rows(kKeysAndValues) / heads, key_size + 1);
  const Matrix both = weights.experts(kKeysAndValues, 1, heads * rows, latent);
  return {small_transposed(by_head(both, heads, 0, key_size)), by_head(both, heads, key_size, rows - key_size)};
}

}  // namespace

LatentAttention::LatentAttention(Builder& builder) {
  const Config& config = builder.config;
  op_ = {.heads = config.count(key::kHeads),
         .kv_heads = 1,
         .head_size = config.count(kLatentSize),
         .rope_size = config.count(kRopeSize)};
  const bool interleaved = config.find<bool>(kRopeInterleaved).value_or(true);
  rope_ = {op_.rope_size, interleaved ? op::Rope::Pairs::adjacent : op::Rope::Pairs::halves};
  const RopeSettings rope = read_rope(builder, config, builder.rope, op_.rope_size);
  rope_table_ = add_rope_table(builder, rope);
  head_gain_ = rope.head_gain;
}

Value LatentAttention::operator()(Builder& builder, Value stream, Value x) const {
  Graph& graph = builder.graph;
  WeightReader& weights = builder.weights;
  const bool low_rank = weights.has(kQueryDown);
  const Value source =
      low_rank ? builder.norm(kQueryLatentNorm, builder.project(kQueryDown, x, weights.rows(kQueryDown))) : x;
  const Weight query = low_rank ? kQueryUp : weight::kQuery;
  const int size = std::max(weights.rows(query) / op_.heads, op_.rope_size + 1);  // of a head, with RoPE's part last
  const int key_size = size - op_.rope_size;
  const op::Matmul queries = weights.linear(query, op_.heads * size, graph[source].width);
  HeadMatrices matrices = read_head_matrices(weights, op_.heads, op_.head_size, key_size);

  const Value plain = graph.add(slice(queries, 0, key_size, size), {source});
  const Value q = graph.add(op::BatchedMatmul{std::move(matrices.keys)}, {plain});
  const Value rope_q =
      graph.add(rope_, {graph.add(slice(queries, key_size, op_.rope_size, size), {source}), rope_table_});
  const int rows = op_.head_size + op_.rope_size;
  const op::Matmul both = weights.linear(kLatentAndRope, rows, builder.hidden);
  const Value latent = builder.norm(kLatentNorm, graph.add(slice(both, 0, op_.head_size, rows), {x}));
  const Value rope_k = graph.add(rope_, {graph.add(slice(both, op_.head_size, op_.rope_size, rows), {x}), rope_table_});

  op::Attention attend = op_;
  attend.scale = static_cast<float>(head_gain_ * head_gain_ / std::sqrt(size));
  const Value mixed = graph.add(std::move(attend), {q, latent, rope_k, rope_q});
  const Value values = graph.add(op::BatchedMatmul{std::move(matrices.values)}, {mixed});
  return builder.add(stream, builder.project(weight::kAttentionOut, values, builder.hidden));
}

}  // namespace hone
