#include "models/layers/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace hone {
namespace {

enum Role : uint8_t { kQueries, kKeys, kValues };

// The axes take turns, until rows and columns have had their share.
op::RopeTable rope_table(const Config& config, const AttentionStyle& style, std::vector<float> frequencies) {
  op::RopeTable table{std::move(frequencies)};
  if (style.rope_sections[0] == 0) return table;
  const std::vector<int> sections = config.find<std::vector<int>>(key::kRopeSections)
                                        .value_or(std::vector(style.rope_sections.begin(), style.rope_sections.end()));
  if (sections.size() < 3) config.invalid(key::kRopeSections, "three numbers");
  for (int pair = 0; pair < std::ssize(table.frequencies); ++pair)
    table.axes.push_back(pair / 3 < sections[pair % 3] ? pair % 3 : 0);
  return table;
}

}  // namespace

op::Attention read_attention(const Builder& builder) {
  const Config& config = builder.config;
  const int heads = config.count(key::kHeads);
  const int size = config.count(key::kHeadSize, builder.hidden / heads);
  return {heads, config.count(key::kKvHeads, heads), size,
          static_cast<float>(config.positive(key::kAttentionScale, 1 / std::sqrt(size)))};
}

int read_window(const Builder& builder, int period) {
  const Config& config = builder.config;
  const size_t layer = builder.weights.layer();
  if (config.find<double>(key::kWindow).value_or(0) == 0) return 0;
  bool windowed = false;
  if (const auto types = config.find<std::vector<std::string>>(key::kLayerTypes)) {
    if (layer >= types->size()) config.invalid(key::kLayerTypes, "an entry for each layer");
    windowed = (*types)[layer] == "sliding_attention";
    if (!windowed && (*types)[layer] != "full_attention")
      config.unsupported(key::kLayerTypes, excerpt((*types)[layer]));
  } else if (config.has_list(key::kWindowPattern)) {
    const std::vector<int> flags = *config.find<std::vector<int>>(key::kWindowPattern);
    if (layer >= flags.size()) config.invalid(key::kWindowPattern, "an entry for each layer");
    windowed = flags[layer] != 0;
  } else {
    windowed = (layer + 1) % config.count(key::kWindowPattern, period) != 0;
  }
  return windowed ? config.count(key::kWindow) : 0;
}

Attention::Attention(Builder& builder, AttentionStyle style)
    : Attention(
          builder, style, read_attention(builder),
          read_rope(builder, builder.config, builder.rope, read_attention(builder).head_size, style.rope_fraction)) {
  const Config& config = builder.config;
  if (config.has(key::kFullRope)) config.unsupported(key::kFullRope, "RoPE settings by layer in this family");
  if (!config.find<bool>(key::kUseWindow).value_or(config.gguf())) return;
  const double window = config.find<double>(key::kWindow).value_or(0);
  if (window > 0 && window < builder.context)
    config.unsupported(key::kWindow, "sliding-window attention in this family");
}

Attention::Attention(Builder& builder, AttentionStyle style, op::Attention attend, RopeSettings rope)
    : style_(style),
      op_(std::move(attend)),
      rope_table_(builder.graph.add(rope_table(builder.config, style, std::move(rope.frequencies)))) {
  op_.encoder = builder.pooler.has_value();
  builder.context = std::max(builder.context, rope.context);
  builder.most_context = std::max(builder.most_context, rope.most_context);
  // The RoPE gain costs no operator: it joins the softmax's scale or, if RoPE covers only part of a head, its norm.
  if (builder.graph[rope_table_].width == op_.head_size) {
    op_.scale = static_cast<float>(op_.scale * rope.gain * rope.gain);
  } else if (style.head_norms) {
    norm_gain_ = static_cast<float>(rope.gain);
  } else if (rope.gain != 1) {
    builder.config.unsupported(key::kScaling, "it on part of a head");
  }
}

Attention Attention::with_window(int window) const {
  Attention copy = *this;
  copy.op_.window = window;
  return copy;
}

Value Attention::operator()(Builder& builder, Value stream, Value x) const {
  std::optional<Cached> own;
  return builder.add(stream, branch(builder, x, own));
}

Value Attention::branch(Builder& builder, Value x, std::optional<Cached>& cached) const {
  Graph& graph = builder.graph;
  const int size = op_.head_size;
  const op::Matmul queries = read_projection(builder, kQueries);
  const Value q = norm_and_rope(builder, weight::kQueryNorm,
                                graph.add(style_.gated ? slice(queries, 0, size, 2 * size) : queries, {x}));
  if (!cached) {
    const Value k = graph.add(read_projection(builder, kKeys), {x});
    Value v = style_.values_are_keys ? k : graph.add(read_projection(builder, kValues), {x});
    if (style_.value_norm) v = graph.add(op::RmsNorm{std::vector<float>(size, 1), builder.epsilon}, {v});
    cached = {norm_and_rope(builder, weight::kKeyNorm, k), v};
  }

  op::Attention attend = op_;
  if (style_.sinks) attend.sinks = builder.weights.floats(weight::kSinks, attend.heads);
  Value mixed = graph.add(std::move(attend), {q, cached->keys, cached->values});
  if (style_.gated) mixed = builder.gate(activation::glu, mixed, graph.add(slice(queries, size, size, 2 * size), {x}));
  return builder.project(weight::kAttentionOut, mixed, builder.hidden);
}

op::Matmul Attention::read_projection(Builder& builder, int role) const {
  const int q_rows = op_.heads * op_.head_size * (style_.gated ? 2 : 1);
  const int kv_rows = op_.kv_heads * op_.head_size;
  const int rows = role == kQueries ? q_rows : kv_rows;
  if (!builder.weights.has(weight::kQueryKeyValue)) {
    const Weight own = std::array{weight::kQuery, weight::kKey, weight::kValue}[role];
    op::Matmul projection = builder.weights.linear(own, rows, builder.hidden);
    if (style_.shuffled_in_gguf && role != kValues)
      builder.weights.note_shuffle(own, builder.config.gguf(), {2, op_.head_size / 2});
    return projection;
  }
  const int all = q_rows + 2 * kv_rows;
  const int first = std::array{0, q_rows, q_rows + kv_rows}[role];
  return slice(builder.weights.linear(weight::kQueryKeyValue, all, builder.hidden), first, rows, all);
}

Value Attention::norm_and_rope(Builder& builder, Weight norm, Value heads) const {
  if (style_.head_norms) {
    op::RmsNorm op = builder.read_norm(norm, op_.head_size);
    for (int i = 0; i < builder.graph[rope_table_].width; ++i) op.weight[i] *= norm_gain_;
    heads = builder.graph.add(std::move(op), {heads});
  }
  return builder.graph.add(op::Rope{op_.head_size, style_.pairs}, {heads, rope_table_});
}

}  // namespace hone
