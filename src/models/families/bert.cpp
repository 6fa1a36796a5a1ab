// BERT, XLM-RoBERTa and Nomic BERT: encoders whose norms follow their residual sums.
#include "base/fail.h"
#include "models/converted.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/pooling.h"

namespace hone {
namespace {

constexpr Key kPadding{"", "pad_token_id", 1 << 20};
constexpr Key kPositionType{"", "position_embedding_type"};
constexpr Key kTrainedPositions{"", "max_trained_positions", 1 << 30};

constexpr Weight kWords{"token_embd.weight", "embeddings.word_embeddings.weight", Weight::Scope::trunk};
constexpr Weight kPositions{"position_embd.weight", "embeddings.position_embeddings.weight", Weight::Scope::trunk};
constexpr Weight kSegments{"token_types.weight", "embeddings.token_type_embeddings.weight", Weight::Scope::trunk};

// A token's coordinates are its position, and which text of a pair it is in.
Value add_table(Builder& builder, Value stream, const Matrix& table, int axis) {
  const Matrix copy = in_memory(table.name, table.read_floats(0, 0, table.rows), table.columns);
  return builder.add(builder.graph.add(op::Embedding{.table = copy, .axis = axis}), stream);
}

Value embed_words(Builder& builder) {
  const Value words = builder.graph.add(op::Embedding{builder.weights.table(kWords, builder.hidden)});
  if (!builder.weights.has(kSegments)) return words;
  return add_table(builder, words, builder.weights.table(kSegments, builder.hidden), 1);
}

op::Attention whole_text_attention(const Builder& builder) {
  op::Attention attend = read_attention(builder);
  attend.mask = op::Attention::Mask::bidirectional;
  attend.encoder = true;
  return attend;
}

void add_encoder_layers(Builder& builder, Value stream, const std::function<Value(Value)>& layer) {
  for (int index = 0; index < builder.config.count(key::kLayers); ++index) {
    builder.weights.enter_layer(index);
    stream = layer(stream);
    builder.weights.leave_layer();
  }
  builder.graph.add(op::KeepOutputs{}, {stream});
}

// A cross-encoder's logit, from its first token.
void add_classifier(Builder& builder) {
  WeightReader& weights = builder.weights;
  constexpr Weight kRobertaDense{"cls.weight", "classifier.dense.weight", Weight::Scope::head};
  const bool roberta = weights.has(kRobertaDense);
  const Weight dense = roberta ? kRobertaDense : Weight{"cls.weight", "pooler.dense.weight", Weight::Scope::trunk};
  const Weight output{"cls.output.weight", roberta ? "classifier.out_proj.weight" : "classifier.weight",
                      Weight::Scope::head};
  if (!weights.has(dense)) {
    fail("its converter left out the pooler, without which its scores are wrong; use the model's safetensors");
  }
  if (weights.shape(output).size() > 1 && weights.rows(output) != 1)
    fail("it is a classifier with {} labels, and Hone runs only those that rerank", weights.rows(output));
  GraphBuilder top(builder.config, weights, builder.epsilon);
  const Value pooled = top.project(dense, top.graph.add(op::Input{builder.hidden}), builder.hidden);
  top.project(output, top.graph.add(op::Elementwise{hyperbolic_tangent(Expr::operand(0))}, {pooled}), 1);
  builder.pooler = {Abilities::Task::reranking, Pooler::Rows::first, std::move(top.graph)};
}

// A folder with a head has the encoder under its family's name.
void find_encoder(Builder& builder, const std::string& layers) {
  if (builder.config.gguf()) return;
  for (const char* prefix : {"bert.", "roberta.", ""}) {
    builder.weights.use_prefixes(prefix, layers);
    if (builder.weights.has(kWords)) break;
  }
}

}  // namespace

void build_bert(Builder& builder) {
  const Config& config = builder.config;
  WeightReader& weights = builder.weights;
  if (config.find<std::string>(kPositionType).value_or("absolute") != "absolute")
    config.unsupported(kPositionType, "those positions");
  find_encoder(builder, "encoder.layer.");

  // RoBERTa's positions start after the padding's. GGUF's converter drops the rows before them.
  const Matrix positions = weights.table(kPositions, builder.hidden);
  const int skipped = config.architecture() == "xlm-roberta" ? config.count(kPadding, 1) + 1 : 0;
  if (skipped >= positions.rows) config.invalid(kPadding, "one of the first positions");
  builder.context = builder.most_context = positions.rows - skipped;
  Value stream =
      add_table(builder, embed_words(builder), slice(positions, skipped, builder.context, positions.rows), 0);
  stream = builder.layer_norm({"token_embd_norm.weight", "embeddings.LayerNorm.weight", Weight::Scope::trunk}, stream);

  const op::Attention attend = whole_text_attention(builder);
  add_encoder_layers(builder, stream, [&](Value x) {
    const Value q = builder.project({"attn_q.weight", "attention.self.query.weight"}, x, builder.hidden);
    const Value k = builder.project({"attn_k.weight", "attention.self.key.weight"}, x, builder.hidden);
    const Value v = builder.project({"attn_v.weight", "attention.self.value.weight"}, x, builder.hidden);
    const Value mixed = builder.graph.add(attend, {q, k, v});
    x = builder.add(x, builder.project({"attn_output.weight", "attention.output.dense.weight"}, mixed, builder.hidden));
    x = builder.layer_norm({"attn_output_norm.weight", "attention.output.LayerNorm.weight"}, x);
    const Value up =
        builder.project({"ffn_up.weight", "intermediate.dense.weight"}, x, config.count(key::kFeedForward));
    const Value inner = builder.activate(builder.activation, up);
    x = builder.add(x, builder.project({"ffn_down.weight", "output.dense.weight"}, inner, builder.hidden));
    return builder.layer_norm({"layer_output_norm.weight", "output.LayerNorm.weight"}, x);
  });
  if (builder.pooler->task == Abilities::Task::reranking) add_classifier(builder);
}

void build_nomic_bert(Builder& builder) {
  const Config& config = builder.config;
  const int hidden = builder.hidden;
  find_encoder(builder, "encoder.layers.");
  // Further on, its RoPE would depend on the text's length.
  builder.context = builder.most_context = std::min(builder.context, config.count(kTrainedPositions, builder.context));
  const Value stream =
      builder.layer_norm({"token_embd_norm.weight", "emb_ln.weight", Weight::Scope::trunk}, embed_words(builder));

  const op::Attention attend = whole_text_attention(builder);
  const double base = config.positive(key::kRopeBase, 1000);
  const Value table = builder.graph.add(op::RopeTable{plain_rope(base, attend.head_size / 2).frequencies});
  add_encoder_layers(builder, stream, [&](Value x) {
    const op::Matmul fused = builder.weights.linear({"attn_qkv.weight", "attn.Wqkv.weight"}, 3 * hidden, hidden);
    std::vector<Value> qkv;
    for (int role = 0; role < 3; ++role) {
      const Value heads = builder.graph.add(slice(fused, role * hidden, hidden, 3 * hidden), {x});
      qkv.push_back(role < 2 ? builder.graph.add(op::Rope{attend.head_size}, {heads, table}) : heads);
    }
    const Value mixed = builder.graph.add(attend, qkv);
    x = builder.add(x, builder.project({"attn_output.weight", "attn.out_proj.weight"}, mixed, hidden));
    x = builder.layer_norm({"attn_output_norm.weight", "norm1.weight"}, x);
    constexpr Weight kGate{"ffn_gate.weight", "mlp.fc12.weight"};
    const Value gate = builder.project(kGate, x, builder.weights.rows(kGate));
    const Value up = builder.project({"ffn_up.weight", "mlp.fc11.weight"}, x, builder.weights.rows(kGate));
    const Value inner = builder.gate(builder.activation, up, gate);
    x = builder.add(x, builder.project({"ffn_down.weight", "mlp.fc2.weight"}, inner, hidden));
    return builder.layer_norm({"layer_output_norm.weight", "norm2.weight"}, x);
  });
  if (builder.pooler->task == Abilities::Task::reranking) add_classifier(builder);
}

}  // namespace hone
