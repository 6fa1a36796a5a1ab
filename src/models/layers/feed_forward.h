#pragma once

#include "models/builder.h"

// Layers made of gated units: down(up x, gated by gate x).
namespace hone {

// One unit's result.
Value gated_unit(Builder& builder, Value x, int width);

// A layer's experts. A file may fuse their gate and up matrices, and Transformers' names for such vary.
op::Moe read_experts(Builder& builder, Weight gate_up = weight::kExpertsGateUp,
                     Weight down = weight::kExpertsFusedDown);

// The rest are Sublayers.
Value dense_feed_forward(Builder& builder, Value stream, Value x);

// The few experts that a router picks for the token.
Value routed_experts(Builder& builder, Value stream, Value x);

// Those, and one that every token takes, weighted by a sigmoid.
Value routed_and_shared_experts(Builder& builder, Value stream, Value x);

}  // namespace hone
