#pragma once

#include "models/layers/decoder.h"

// Layers made of gated units: down(up x, gated by gate x).
namespace hone {

// One unit's result.
Value gated_unit(Builder& builder, Value x, int width);

struct UnitWeights {
  Weight gate;
  Weight up;
  Weight down;
};
constexpr UnitWeights kDenseUnit{weight::kGate, weight::kUp, weight::kDown};
constexpr UnitWeights kSharedUnit{weight::kSharedGate, weight::kSharedUp, weight::kSharedDown};

// Likewise, as wide as its tensors are. Where there is no gate matrix, it is the first half of `up`, unless the
// family's units have none.
Value unit(Builder& builder, Value x, const UnitWeights& weights = kDenseUnit);

// The routed experts' result for `input`, with the routing that the file describes. The router reads `x`.
Value experts_of(Builder& builder, Value x, Value input, bool renormalize_by_default = true);

// A layer's experts, for rows of `size`. A file may fuse their gate and up matrices, and Transformers' names for such
// vary.
op::Moe read_experts(Builder& builder, int size, Weight gate_up = weight::kExpertsGateUp,
                     Weight down = weight::kExpertsFusedDown);

// Mixtral's names for the experts and their router, which others have taken up.
void add_mixtral_aliases(WeightReader& weights);

// The rest are Sublayers.
Value dense_feed_forward(Builder& builder, Value stream, Value x);

// The few experts that a router picks for the token.
Value routed_experts(Builder& builder, Value stream, Value x);

// Those, and one that every token takes, weighted by a sigmoid.
Value routed_and_shared_experts(Builder& builder, Value stream, Value x);

// By the layer's tensors: a dense unit, or else routed experts and any shared one, unweighted.
Sublayer dense_or_experts(bool renormalize_by_default = true);

}  // namespace hone
