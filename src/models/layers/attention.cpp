#include "models/layers/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace hone {
namespace {

enum Role : uint8_t { kQueries, kKeys, kValues };

// The axes take turns, until rows and columns have had their share.
std::vector<int> rope_axes(const Config& config, const AttentionStyle& style, int pairs) {
  std::vector<int> axes;
  if (style.rope_sections[0] == 0) return axes;
  const std::vector<int> sections = config.find<std::vector<int>>(key::kRopeSections)
                                        .value_or(std::vector(style.rope_sections.begin(), style.rope_sections.end()));
  if (sections.size() < 3) config.invalid(key::kRopeSections, "three numbers");
  for (int pair = 0; pair < pairs; ++pair) axes.push_back(pair / 3 < sections[pair % 3] ? pair % 3 : 0);
  return axes;
}

bool has_short_window(const Builder& builder, bool by_default) {
  const double window = builder.config.find<double>(key::kWindow).value_or(0);
  return builder.config.find<bool>(key::kUseWindow).value_or(by_default) && window > 0 && window < builder.context;
}

// A list of heads by layer may have 0 for those without attention.
int most_of(const Config& config, Key key, std::optional<int> fallback = {}) {
  if (!config.has_list(key)) return config.count(key, fallback);
  const std::vector<int> counts = *config.find<std::vector<int>>(key);
  return config.layer_count(key, static_cast<int>(std::ranges::max_element(counts) - counts.begin()));
}

}  // namespace

AttentionStyle llama_style(const Config& config) {
  return {.pairs = config.gguf() ? op::Rope::Pairs::adjacent : op::Rope::Pairs::halves, .shuffled_in_gguf = true};
}

op::Attention read_attention(const Builder& builder) {
  const Config& config = builder.config;
  const int heads = most_of(config, key::kHeads);
  const int size = config.count(key::kHeadSize, builder.hidden / heads);
  return {heads, most_of(config, key::kKvHeads, heads), size,
          static_cast<float>(config.positive(key::kAttentionScale, 1 / std::sqrt(size)))};
}

Value add_rope_table(Builder& builder, const RopeSettings& rope, std::vector<int> axes) {
  builder.context = std::max(builder.context, rope.context);
  builder.most_context = std::max(builder.most_context, rope.most_context);
  return builder.graph.add(op::RopeTable{rope.frequencies, std::move(axes), static_cast<float>(rope.gain)});
}

Value add_query_table(Builder& builder, Value table) {
  const Config& config = builder.config;
  op::RopeTable grown = std::get<op::RopeTable>(builder.graph[table].op);
  grown.growth = static_cast<float>(config.find<double>(key::kQueryGrowth).value_or(0));
  if (grown.growth == 0) return table;
  grown.period = config.count(config.has(key::kQueryPeriod) ? key::kQueryPeriod : key::kOriginalContext);
  return builder.graph.add(std::move(grown));
}

int read_window(const Builder& builder, int period, bool first_is_full) {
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
    windowed = (layer + (first_is_full ? 0 : 1)) % config.count(key::kWindowPattern, period) != 0;
  }
  return windowed ? config.count(key::kWindow) : 0;
}

Attention::Attention(Builder& builder, AttentionStyle style)
    : Attention(
          builder, style, read_attention(builder),
          read_rope(builder, builder.config, builder.rope, read_attention(builder).head_size, style.rope_fraction)) {
  const Config& config = builder.config;
  if (config.has(key::kFullRope)) config.unsupported(key::kFullRope, "RoPE settings by layer in this family");
  style_.windows = style.windows && has_short_window(builder, true);
  if (!style.windows && has_short_window(builder, config.gguf()))
    config.unsupported(key::kWindow, "sliding-window attention in this family");
}

Attention::Attention(Builder& builder, AttentionStyle style, op::Attention attend, const RopeSettings& rope)
    : style_(style),
      op_(std::move(attend)),
      rope_table_(
          add_rope_table(builder, rope, rope_axes(builder.config, style, static_cast<int>(rope.frequencies.size())))),
      query_table_(add_query_table(builder, rope_table_)) {
  op_.encoder = builder.pooler.has_value();
  if (query_table_ != rope_table_ && builder.graph[rope_table_].width != op_.head_size)
    builder.config.unsupported(key::kQueryGrowth, "it with RoPE on part of a head");
}

Attention Attention::with_window(int window) const {
  Attention copy = *this;
  copy.op_.window = window;
  return copy;
}

Attention Attention::without_rope() const {
  Attention copy = *this;
  copy.ropes_ = false;
  return copy;
}

// A block's key has the position of its first token, and comes with its last.
Attention Attention::with_indexer(Builder& builder, op::Attention::Indexer indexer, Value queries, Value key) const {
  op::RopeTable earlier = std::get<op::RopeTable>(builder.graph[rope_table_].op);
  earlier.shift = 1 - op::Attention::Indexer::kBlock;
  const op::Rope rope{indexer.size, style_.pairs};
  Attention copy = *this;
  copy.op_.indexer = indexer;
  copy.indexer_inputs_ = {builder.graph.add(rope, {queries, rope_table_}),
                          builder.graph.add(rope, {key, builder.graph.add(std::move(earlier))})};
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
  const Value q =
      norm_and_rope(builder, weight::kQueryNorm,
                    graph.add(style_.gated ? slice(queries, 0, size, 2 * size) : queries, {x}), query_table_);
  if (!cached) {
    const Value k = graph.add(read_projection(builder, kKeys), {x});
    Value v = style_.values_are_keys ? k : graph.add(read_projection(builder, kValues), {x});
    if (style_.value_norm) v = graph.add(op::RmsNorm{std::vector<float>(size, 1), builder.epsilon}, {v});
    cached = {norm_and_rope(builder, weight::kKeyNorm, k, rope_table_), v};
  }

  op::Attention attend = op_;
  if (style_.sinks) attend.sinks = builder.weights.floats(weight::kSinks, attend.heads);
  if (style_.windows) attend.window = read_window(builder, key::kWindowPattern.most);
  std::vector inputs{q, cached->keys, cached->values};
  inputs.insert(inputs.end(), indexer_inputs_.begin(), indexer_inputs_.end());
  Value mixed = graph.add(std::move(attend), std::move(inputs));
  if (style_.own_gate != nullptr) {
    const bool by_head = builder.weights.rows(weight::kAttentionGate) == op_.heads;
    mixed = builder.gate(style_.own_gate, mixed,
                         builder.project(weight::kAttentionGate, x, op_.heads * (by_head ? 1 : size)));
  }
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

Value Attention::norm_and_rope(Builder& builder, Weight norm, Value heads, Value table) const {
  if (style_.unit_norms && !builder.weights.has(norm)) {
    heads = builder.graph.add(op::RmsNorm{std::vector<float>(op_.head_size, 1), builder.epsilon}, {heads});
  } else if (style_.head_norms || style_.row_norms) {
    heads = builder.graph.add(builder.read_norm(norm, style_.row_norms ? builder.graph[heads].width : op_.head_size),
                              {heads});
  }
  return ropes_ ? builder.graph.add(op::Rope{op_.head_size, style_.pairs}, {heads, table}) : heads;
}

}  // namespace hone
