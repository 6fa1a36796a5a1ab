// Qwen3.8-Flash-Next: Qwen3.5 with three changes. The residual is several streams, which each sublayer reads and writes
// through gates (hyper-connections). Attention is sparse. And one layer adds embeddings of n-grams.

#include <cmath>
#include <deque>

#include "models/converted.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"
#include "models/layers/delta_net.h"
#include "models/layers/feed_forward.h"
#include "models/layers/ngram_embedding.h"

namespace hone {
namespace {

constexpr Key kStreams{"hyper_connection.count", "hc_count", 16};
constexpr Key kMixRank{"hyper_connection.low_rank", "hc_lowrank", 1 << 16};
constexpr Key kOutputGate{"", "output_gate_type"};
constexpr Key kIndexHeads{"attention.indexer.head_count", "indexer_n_heads"};
constexpr Key kIndexSize{"attention.indexer.key_length", "indexer_head_dim"};
constexpr Key kIndexBudget{"attention.indexer.top_k", "indexer_budget", 1 << 20};  // positions
constexpr Key kIndexBlock{"attention.compress_ratios", "indexer_compress_ratio"};
constexpr Key kNgramTaps{"ple.conv_kernel", "ple_conv_kernel_size", 16};

constexpr Weight kIndexQueriesAndKey{"", "self_attn.indexer.index_qk_proj.weight"};
constexpr Weight kIndexQueries{"indexer.q_proj.weight", ""};
constexpr Weight kIndexKey{"indexer.k_proj.weight", ""};
constexpr Weight kIndexQueryNorm{"indexer.q_norm.weight", "self_attn.indexer.q_layernorm.weight"};
constexpr Weight kIndexKeyNorm{"indexer.k_norm.weight", "self_attn.indexer.k_layernorm.weight"};
constexpr Weight kNgramKey{"ple_key.weight", "ple.key_proj.weight"};
constexpr Weight kNgramValue{"ple_value.weight", "ple.value_proj.weight"};
constexpr Weight kNgramKeyNorm{"ple_norm_key.weight", "ple.norm_key.weight"};
constexpr Weight kNgramQueryNorm{"ple_norm_query.weight", "ple.norm_query.weight"};
constexpr Weight kNgramConvolutionNorm{"ple_norm_conv.weight", "ple.norm_conv.weight"};
constexpr Weight kNgramConvolution{"ple_conv1d.weight", "ple.conv1d.weight"};

// The beginnings of the names of one hyper-connection's weights.
constexpr Weight kMixerConnection{"hc_attn_", "attn_hyper_connection."};
constexpr Weight kExpertsConnection{"hc_ffn_", "mlp_hyper_connection."};
constexpr Weight kOutputConnection{"output_hc_", "hyper_connection_mixer.", Weight::Scope::trunk};

const auto x = Expr::operand;

// Rows of all the streams, end to end.
class Streams {
 public:
  explicit Streams(Builder& builder) : builder_(builder), count_(builder.config.count(kStreams, 4)) {}

  [[nodiscard]] int width() const { return count_ * builder_.hidden; }

  // The same row in each.
  Value repeat(Value row) { return builder_.graph.add(op::Gather{builder_.hidden, std::vector<int>(count_)}, {row}); }

  Value norm(Weight weight, Value streams) {
    return builder_.group_norm(builder_.read_norm(weight, width()).weight, streams, builder_.hidden);
  }

  // Of each stream's elements.
  Value sums(Value streams) {
    std::vector<float> ones(size_t{1} * count_ * width());
    for (size_t i = 0; std::cmp_less(i, width()); ++i) ones[i / builder_.hidden * width() + i] = 1;
    return builder_.graph.add(op::Matmul{in_memory("sums", ones, width())}, {streams});
  }

  struct Read {
    Value row;     // the mean of the normed streams, each gated element by element
    Value writes;  // the logits of how much each takes of the branch
  };

  Read read(Weight connection, Value streams) {
    std::deque<std::string> names;
    const auto own = [&](std::string_view gguf, std::string_view hf) -> Weight {
      const std::string& name = names.emplace_back(builder_.config.gguf() ? std::string(connection.gguf).append(gguf)
                                                                          : std::string(connection.hf).append(hf));
      return {name, name, connection.scope};
    };
    Graph& graph = builder_.graph;
    const Value normed = norm(own("norm.weight", "hc_norm.weight"), streams);
    const Builder::Projection down{own("down.weight", "input_mix_weight_down.weight"), builder_.config.count(kMixRank)};
    const auto [low, writes] =
        connection.scope == Weight::Scope::trunk
            ? std::pair{builder_.project(down.weight, normed, down.rows), kNoStream}
            : builder_.project_both(normed, own("down_inject.weight", "fused"), down,
                                    {own("inject.weight", "block_inject_weight.weight"), count_});
    const Value inner = graph.add(op::Elementwise{activation::swiglu(1, mean(x(0)))}, {low});
    const Value gates = builder_.project(own("up.weight", "input_mix_weight_up.weight"), inner, width());
    const Value gated = graph.add(op::Elementwise{mean(sigmoid(x(0)) * x(1)), 2}, {gates, normed});
    return {graph.add(op::Gather{builder_.hidden, padded_indices(count_), count_}, {gated}), writes};
  }

  Value add(Weight connection, Value streams, const Sublayer& sublayer) {
    const auto [row, writes] = read(connection, streams);
    const Expr sum = multiply_add(x(0), 2 * sigmoid(mean(x(1))), x(2));
    return builder_.graph.add(op::Elementwise{sum, 3}, {repeat(sublayer(builder_, kNoStream, row)), writes, streams});
  }

 private:
  [[nodiscard]] Expr mean(const Expr& sum) const { return sum * (1 / static_cast<float>(count_)); }

  Builder& builder_;
  int count_;
};

// Each stream takes the n-grams' value as far as it matches their key, and then a dilated convolution of that.
Value add_ngrams(Builder& builder, Streams& all, Value streams) {
  Graph& graph = builder.graph;
  const Value embedded = ngram_embedding(builder);
  const Value keys = all.norm(kNgramKeyNorm, builder.project(kNgramKey, embedded, all.width()));
  const Value matches = all.sums(builder.gate(activation::bilinear, keys, all.norm(kNgramQueryNorm, streams)));
  const Expr match = x(1) / std::sqrt(static_cast<float>(builder.hidden));
  const Expr signed_root = match / square_root(at_least(at_least(match, 0 - match), 1e-6F));
  const Value value = all.repeat(builder.project(kNgramValue, embedded, builder.hidden));
  const Value taken = graph.add(op::Elementwise{x(0) * sigmoid(signed_root), 2}, {value, matches});

  const int taps = builder.config.count(kNgramTaps, 4);
  const size_t dilation = ngram_length(builder.config);
  op::Conv1d convolution{.taps = (taps - 1) * static_cast<int>(dilation) + 1};
  convolution.weight.resize(size_t{1} * all.width() * convolution.taps);
  for (size_t i = 0; const float weight : builder.weights.floats(kNgramConvolution, all.width(), taps)) {
    convolution.weight[i / taps * convolution.taps + i % taps * dilation] = weight;
    ++i;
  }
  const Value mixed = graph.add(std::move(convolution), {all.norm(kNgramConvolutionNorm, taken)});
  return graph.add(op::Elementwise{x(0) + x(1) + x(2), 3}, {mixed, taken, streams});
}

// A converter that does not know the newer name of these layers writes 0 for their block.
op::Attention::Indexer read_indexer(const Config& config) {
  constexpr int kBlock = op::Attention::Indexer::kBlock;
  const std::vector<int> blocks = config.has_list(kIndexBlock) ? *config.find<std::vector<int>>(kIndexBlock)
                                                               : std::vector{config.count(kIndexBlock)};
  if (std::ranges::any_of(blocks, [](int block) { return block != 0 && block != kBlock; }))
    config.unsupported(kIndexBlock, "blocks of other than 4 positions");
  return {config.count(kIndexHeads), config.count(kIndexSize), std::max(config.count(kIndexBudget) / kBlock, 1)};
}

// A block's key is the mean of its tokens', which a convolution gives at its last.
Value sparse_attention(const Attention& attention, Builder& builder, Value stream, Value row) {
  constexpr int kBlock = op::Attention::Indexer::kBlock;
  Graph& graph = builder.graph;
  const op::Attention::Indexer indexer = read_indexer(builder.config);
  auto [queries, key] = builder.project_both(row, kIndexQueriesAndKey, {kIndexQueries, indexer.heads * indexer.size},
                                             {kIndexKey, indexer.size});
  const std::vector<float> means(size_t{kBlock} * indexer.size, 1.0F / kBlock);
  key = builder.norm(kIndexKeyNorm, graph.add(op::Conv1d{.taps = kBlock, .weight = means, .silu = false}, {key}));
  queries = graph.add(builder.read_norm(kIndexQueryNorm, indexer.size), {queries});
  return attention.with_indexer(builder, indexer, queries, key)(builder, stream, row);
}

}  // namespace

void build_qwen4_exp(Builder& builder) {
  const Config& config = builder.config;
  builder.norm_offset = config.gguf() ? 0 : 1;
  const Activation output_gate =
      config.gguf() || config.equals(kOutputGate, R"("sigmoid")") ? activation::glu : activation::swiglu;
  const Attention attention(builder, {.head_norms = true, .gated = true, .rope_fraction = 0.25});
  const auto mixer = [&](Builder& builder, Value stream, Value row) {
    return is_delta_layer(builder) ? gated_delta_net(builder, stream, row, output_gate)
                                   : sparse_attention(attention, builder, stream, row);
  };

  Streams all(builder);
  const auto add_layer = [&](Value streams, bool last) {
    if (builder.weights.has(kNgramKey)) streams = add_ngrams(builder, all, streams);
    streams = all.add(kMixerConnection, streams, mixer);
    if (last) streams = builder.graph.add(op::KeepOutputs{}, {streams});
    return all.add(kExpertsConnection, streams, routed_and_shared_experts);
  };
  const Value embedded = all.repeat(builder.graph.add(builder.read_embedding()));
  add_logits(builder, all.read(kOutputConnection, add_layers(builder, count_layers(config), embedded, add_layer)).row);
}

}  // namespace hone
