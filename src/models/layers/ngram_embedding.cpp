#include "models/layers/ngram_embedding.h"

#include <fmt/core.h>

#include "base/fail.h"
#include "base/numbers.h"
#include "models/converted.h"

namespace hone {
namespace {

constexpr Key kLength{"ple.ngram_size", "ngram_size", 16};
constexpr Key kHeadsEach{"ple.heads_per_ngram", "heads_per_ngram", 64};
constexpr Key kSeparator{"ple.eos_token_id", "eos_token_id"};
constexpr Key kRowWidth{"embedding_length_per_layer_input", ""};
constexpr Key kAllRowsWidth{"", "ple_embed_dim", 1 << 16};

// GGUF has these as keys, and Transformers as tensors.
struct Integers {
  Key key;
  Weight tensor;
};
constexpr Integers kMultipliers{{"ple.layer_multipliers", ""}, {"", "ple.ple_embedding.layer_multipliers"}};
constexpr Integers kFirstRows{{"ple.head_offsets", ""}, {"", "ple.ple_embedding.ngram_heads_offsets"}};
constexpr Integers kRowCounts{{"ple.head_vocab_sizes", ""}, {"", "ple.ple_embedding.ngram_heads_vocab_sizes"}};

std::vector<int64_t> read(Builder& builder, const Integers& integers, int count) {
  if (!builder.config.gguf()) return builder.weights.integers(integers.tensor, count);
  std::vector<int64_t> values =
      builder.config.find<std::vector<int64_t>>(integers.key).value_or(std::vector<int64_t>());
  if (std::ssize(values) != count) builder.config.invalid(integers.key, fmt::format("a list of {}", count));
  return values;
}

// Transformers cuts it into shards.
Matrix read_table(Builder& builder, int heads) {
  WeightReader& weights = builder.weights;
  if (builder.config.gguf())
    return weights.table({"per_layer_token_embd.weight", "", Weight::Scope::trunk}, builder.config.count(kRowWidth));
  const auto name = [](size_t shard) {
    return fmt::format("ple.ple_embedding.ngram_embedding.shard_{}.weight", shard);
  };
  const int width = builder.config.count(kAllRowsWidth, builder.hidden) / heads;
  std::vector<Matrix> shards;
  do {
    shards.push_back(weights.table({"", name(shards.size())}, std::max(width, 1)));
    if (shards.back().type != shards[0].type) fail("{} differs in type from the other shards", shards.back().name);
  } while (weights.has({"", name(shards.size())}));
  return joined_rows(std::move(shards));
}

// The latest tokens' ids plus 1, which floats hold exactly. A convolution delays them, so they are recurrent state like
// any other, and snapshots and drafts need nothing more.
Value latest_tokens(Builder& builder, int count) {
  const int width = round_up(count, 4);
  std::vector<float> ids;
  for (int token = 1; token <= builder.vocabulary(); ++token) ids.insert(ids.end(), width, static_cast<float>(token));
  op::Conv1d delay{.taps = count, .weight = std::vector<float>(size_t{1} * width * count), .silu = false};
  for (int back = 0; back < count; ++back) delay.weight[back * count + count - 1 - back] = 1;
  return builder.graph.add(std::move(delay), {builder.graph.add(op::Embedding{in_memory("ids", ids, width)})});
}

}  // namespace

int ngram_length(const Config& config) { return config.count(kLength, 3); }

Value ngram_embedding(Builder& builder) {
  const Config& config = builder.config;
  const int length = ngram_length(config);
  const int heads = (length - 1) * config.count(kHeadsEach, 8);
  const std::vector<int> separators =
      config.has_list(kSeparator) ? *config.find<std::vector<int>>(kSeparator) : std::vector<int>();
  if (!config.has(kSeparator) || config.equals(kSeparator, "[]")) config.invalid(kSeparator, "a token");
  const int separator = separators.empty()
                            ? static_cast<int>(std::clamp<double>(*config.find<double>(kSeparator), 0, kMaxWidth))
                            : separators[0];
  op::NgramEmbedding op{read_table(builder, std::max(heads, 1)), read(builder, kMultipliers, length),
                        read(builder, kFirstRows, heads), read(builder, kRowCounts, heads), separator};
  return builder.graph.add(std::move(op), {latest_tokens(builder, length)});
}

}  // namespace hone
