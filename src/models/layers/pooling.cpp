#include "models/layers/pooling.h"

#include "base/fail.h"
#include "format/json_file.h"
#include "format/names.h"
#include "format/sentence_transformers.h"
#include "models/converted.h"

namespace hone {

std::optional<Pooler> read_pooling(const ModelFiles& files, const Config& config) {
  const auto named = [&](PoolingType type) { return config.find<double>(key::kPooling) == static_cast<int>(type); };
  const auto classes = config.find<std::vector<std::string>>(key::kArchitectures).value_or(std::vector<std::string>());
  const bool classifies = files.tensors.contains("cls.weight") || files.tensors.contains(weight::kClassifier.gguf) ||
                          (!classes.empty() && classes[0].ends_with("ForSequenceClassification"));
  // The first folders of Qwen's differ from a chat model's only in their name.
  const bool qwen = !config.gguf() && lower_case(files.name).find("qwen3-reranker") != std::string::npos;
  if (named(PoolingType::rank) || classifies || qwen) return Pooler{Abilities::Task::reranking};
  if (named(PoolingType::first)) return Pooler{.rows = Pooler::Rows::first};
  if (named(PoolingType::last)) return Pooler{.rows = Pooler::Rows::last};
  return named(PoolingType::mean) ? std::optional(Pooler{}) : std::nullopt;
}

void add_dense_head(Builder& builder) {
  const auto activations = builder.config.find<std::vector<std::string>>(key::kDenseActivations);
  GraphBuilder head(builder.config, builder.weights, builder.epsilon);
  Value x = head.graph.add(op::Input{builder.hidden});
  for (size_t index = 0;; ++index) {
    const std::string name = fmt::format("dense_{}.weight", 2 + index);
    const Weight dense{name, name, Weight::Scope::head};
    if (!builder.weights.has(dense)) break;
    x = head.project(dense, x, builder.weights.rows(dense));
    const std::string activation = activations && index < activations->size() ? (*activations)[index] : "Identity";
    if (activation == "Tanh") x = head.graph.add(op::Elementwise{hyperbolic_tangent(Expr::operand(0))}, {x});
    if (activation != "Tanh" && activation != "Identity")
      builder.config.unsupported(key::kDenseActivations, excerpt(activation));
  }
  if (x > 0) builder.pooler->head = std::move(head.graph);
}

// The softmax of two logits is the sigmoid of their difference.
void add_yes_or_no_head(Builder& builder, const ModelFiles& files) {
  WeightReader& weights = builder.weights;
  const bool classifies = weights.has(weight::kClassifier);
  const Matrix rows = weights.table(classifies                     ? weight::kClassifier
                                    : weights.has(weight::kOutput) ? weight::kOutput
                                                                   : weight::kEmbedding,
                                    builder.hidden);
  std::array<int, 2> answers{0, 1};
  if (!classifies) {
    const nlohmann::json tokenizer = read_json_object(files.path / "tokenizer.json");
    for (size_t i = 0; const char* word : {"/model/vocab/yes", "/model/vocab/no"}) {
      const nlohmann::json token = tokenizer.value(nlohmann::json::json_pointer(word), nlohmann::json());
      if (!token.is_number_unsigned() || token >= rows.rows) fail("its tokenizer has no tokens for yes and no");
      answers[i++] = token;
    }
  } else if (rows.rows > (builder.config.gguf() ? 2 : 1)) {
    fail("it is a classifier with {} labels, and Hone runs only those that rerank", rows.rows);
  }
  std::vector<float> difference = rows.read_floats(0, answers[0], 1);
  if (rows.rows > 1)
    std::ranges::transform(difference, rows.read_floats(0, answers[1], 1), difference.begin(), std::minus());

  Graph head;
  const Value logit =
      head.add(op::Matmul{in_memory(rows.name, difference, builder.hidden)}, {head.add(op::Input{builder.hidden})});
  head.add(op::Elementwise{sigmoid(Expr::operand(0))}, {logit});
  builder.pooler = {Abilities::Task::reranking, Pooler::Rows::last, std::move(head), /*asks=*/true};
}

Expr hyperbolic_tangent(const Expr& x) { return sigmoid(x * 2) * 2 - 1; }

}  // namespace hone
