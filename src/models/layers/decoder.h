#pragma once

#include <functional>
#include <optional>

#include "models/builder.h"
#include "models/predictor.h"

namespace hone {

// Half of a layer: takes the residual stream and its norm, and returns the stream with a branch added.
using Sublayer = std::function<Value(Builder&, Value stream, Value x)>;

struct Decoder {
  Sublayer mixer;
  Sublayer feed_forward;
  Weight feed_forward_norm = weight::kFeedForwardNorm;
  std::optional<Value> embedded;  // the first layer's input, if that is not the plain embedding
  bool feeds_on_tokens = false;   // `feed_forward` reads more of a token than the stream
  std::function<Value(Builder&, Value stream)> after_layer;  // or empty
  float logit_scale = 1;
};

// Adds every pre-norm layer, then the logits or, for a pooler, the hidden rows. Draft (multi-token prediction) layers
// are left out.
void add_decoder(Builder& builder, const Decoder& decoder);

// Its parts, for a model whose layers are of another form. The last layer of a model that gives logits should add a
// KeepOutputs, as soon as no token affects another.
int count_layers(const Config& config);
Value add_layers(Builder& builder, int layers, Value stream,
                 const std::function<Value(Value stream, bool last)>& add_layer);
void add_logits(Builder& builder, Value hidden);

// Makes the builder's graph that of the first such layer, if the file has one. `describe` may add to that graph.
std::optional<Predictor> make_predictor(Builder& builder, const std::function<Decoder()>& describe);

}  // namespace hone
