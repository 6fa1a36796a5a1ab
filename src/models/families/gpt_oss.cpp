#include <string>
#include <utility>

#include "models/converted.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/decoder.h"

// gpt-oss: every other layer attends to a window, all have sinks, and the experts have biases.
namespace hone {
namespace {

constexpr int kPeriodOfWindows = 2;

constexpr Key kExpertWidth{"expert_feed_forward_length", "intermediate_size", 1 << 16};
constexpr Weight kBiasedRouter{"ffn_gate_inp.weight", "mlp.router.weight"};

// One of an expert's three matrices. Transformers has the rows of gate and up by turns in one tensor.
struct Part {
  std::string gguf;
  std::string hf;
  Interleaving rows;
};

// Transformers keeps them as MXFP4 in two tensors, or as transposed floats.
Matrix read_matrices(Builder& builder, const Part& part, int count, int rows, int columns) {
  WeightReader& weights = builder.weights;
  if (builder.config.gguf()) return weights.experts({part.gguf + ".weight", ""}, count, rows, columns);
  const int all_rows = rows * part.rows.period;
  if (weights.has({"", part.hf}))
    return transposed(weights.experts({"", part.hf}, count, columns, all_rows), part.rows);
  const Location codes = weights.bytes({"", part.hf + "_blocks"}, {count, all_rows, columns / 32, 16});
  const Location scales = weights.bytes({"", part.hf + "_scales"}, {count, all_rows, columns / 32});
  return joined_mxfp4({.name = part.hf, .rows = rows, .columns = columns, .count = count}, codes, scales, part.rows);
}

std::vector<float> read_biases(Builder& builder, const Part& part, int count, int rows) {
  const auto [first, period] = builder.config.gguf() ? Interleaving{} : part.rows;
  const std::vector<float> all = builder.weights.floats({part.gguf + ".bias", part.hf + "_bias"}, count, rows * period);
  std::vector<float> own;
  for (size_t i = first; i < all.size(); i += period) own.push_back(all[i]);
  return own;
}

Value biased_experts(Builder& builder, Value stream, Value x) {
  const int count = builder.config.count(key::kExperts);
  const int width = builder.config.count(kExpertWidth);
  const auto read = [&](const Part& part, int rows, int columns, Matrix& matrices, std::vector<float>& biases) {
    matrices = read_matrices(builder, part, count, rows, columns);
    biases = read_biases(builder, part, count, rows);
  };
  op::Moe experts{.used = builder.config.count(key::kExpertsUsed), .activation = builder.activation};
  read({"ffn_gate_exps", "mlp.experts.gate_up_proj", {0, 2}}, width, builder.hidden, experts.gate, experts.gate_bias);
  read({"ffn_up_exps", "mlp.experts.gate_up_proj", {1, 2}}, width, builder.hidden, experts.up, experts.up_bias);
  read({"ffn_down_exps", "mlp.experts.down_proj", {}}, builder.hidden, width, experts.down, experts.down_bias);
  return builder.add(stream, builder.graph.add(std::move(experts), {x, builder.project(kBiasedRouter, x, count)}));
}

}  // namespace

void build_gpt_oss(Builder& builder) {
  op::Attention attend = read_attention(builder);
  attend.prefers_f16_cache = true;
  const Attention attention(builder, {.sinks = true}, attend,
                            read_rope(builder, builder.config, builder.rope, attend.head_size));
  const auto mixer = [&](Builder& builder, Value stream, Value x) {
    return attention.with_window(read_window(builder, kPeriodOfWindows))(builder, stream, x);
  };
  add_decoder(builder,
              {.mixer = mixer, .feed_forward = biased_experts, .feed_forward_norm = weight::kPostAttentionNorm});
}

}  // namespace hone
