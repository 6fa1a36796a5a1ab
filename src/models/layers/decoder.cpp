#include "models/layers/decoder.h"

#include <algorithm>
#include <utility>

namespace hone {
namespace {

// A tokenizer learns its commonest tokens first. Drafting only among them spares most of the largest matrix.
constexpr int kPredictedTokens = 1 << 16;

Weight output_weight(const Builder& builder) {
  const bool may_tie = builder.config.find<bool>(key::kTied).value_or(builder.config.gguf());
  return may_tie && !builder.weights.has(weight::kOutput) ? weight::kEmbedding : weight::kOutput;
}

Value add_layer(Builder& builder, const Decoder& decoder, Value stream, bool last) {
  stream = decoder.mixer(builder, stream, builder.norm(weight::kMixerNorm, stream));
  // From here on no token affects another, so those without logits are done.
  if (last && !decoder.feeds_on_tokens) stream = builder.graph.add(op::KeepOutputs{}, {stream});
  stream = decoder.feed_forward(builder, stream, builder.norm(decoder.feed_forward_norm, stream));
  if (decoder.after_layer) stream = decoder.after_layer(builder, stream);
  return last && decoder.feeds_on_tokens ? builder.graph.add(op::KeepOutputs{}, {stream}) : stream;
}

// One of the three that only an MTP layer has. Ollama's converter forgets to add 1 to them.
op::RmsNorm read_predictor_norm(Builder& builder, Weight weight) {
  op::RmsNorm norm = builder.read_norm(weight, builder.hidden);
  if (builder.config.find<bool>(key::kDraftNormsAreOffsets).value_or(false)) {
    for (float& element : norm.weight) element += 1;
  }
  return norm;
}

}  // namespace

int count_layers(const Config& config) {
  const bool drafts = config.find<double>(key::kDraftLayers).value_or(0) != 0;
  const int layers = config.count(key::kLayers) - (drafts ? config.count(key::kDraftLayers) : 0);
  if (layers < 1) config.invalid(key::kDraftLayers, "fewer than the layers in all");
  return layers;
}

Value add_layers(Builder& builder, int layers, Value stream, const std::function<Value(Value, bool)>& add_layer) {
  for (int layer = 0; layer < layers; ++layer) {
    builder.weights.enter_layer(layer);
    stream = add_layer(stream, layer == layers - 1 && !builder.pooler);
    builder.weights.leave_layer();
  }
  return stream;
}

void add_logits(Builder& builder, Value hidden) {
  op::Matmul head = builder.weights.linear(output_weight(builder), builder.vocabulary(), builder.hidden);
  head.cap = static_cast<float>(builder.config.find<double>(key::kLogitCap).value_or(0));
  builder.graph.add(std::move(head), {hidden});
}

void add_decoder(Builder& builder, const Decoder& decoder) {
  const int layers = count_layers(builder.config);
  const Value embedded = decoder.embedded ? *decoder.embedded : builder.graph.add(builder.read_embedding());
  const Value stream =
      add_layers(builder, layers, embedded, std::bind_front(add_layer, std::ref(builder), std::cref(decoder)));

  op::RmsNorm norm = builder.read_norm(weight::kOutputNorm, builder.hidden);
  for (float& weight : norm.weight) weight *= decoder.logit_scale;
  const Value hidden = builder.graph.add(std::move(norm), {stream});
  builder.pooler ? void(builder.graph.add(op::KeepOutputs{}, {hidden})) : add_logits(builder, hidden);
}

std::optional<Predictor> make_predictor(Builder& builder, const std::function<Decoder()>& describe) {
  builder.weights.enter_predictor(count_layers(builder.config));
  if (!builder.weights.has(weight::kPredictorJoin)) return std::nullopt;
  Predictor::Input input{builder.read_embedding().table, read_predictor_norm(builder, weight::kPredictorTokenNorm),
                         read_predictor_norm(builder, weight::kPredictorHiddenNorm)};

  const Value given = builder.graph.add(op::Input{2 * builder.hidden});
  const Decoder decoder = describe();
  const Value stream =
      add_layer(builder, decoder, builder.project(weight::kPredictorJoin, given, builder.hidden), true);
  const Value hidden = builder.graph.add(read_predictor_norm(builder, weight::kPredictorNorm), {stream});
  const op::Matmul head = builder.weights.linear(output_weight(builder), builder.vocabulary(), builder.hidden);
  builder.graph.add(slice(head, 0, std::min(builder.vocabulary(), kPredictedTokens), builder.vocabulary()), {hidden});
  builder.graph.keep_hidden();
  return Predictor{std::move(input), std::move(builder.graph)};
}

}  // namespace hone
