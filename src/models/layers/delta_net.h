#pragma once

#include "models/builder.h"

namespace hone {

// Gated DeltaNet: a Sublayer that mixes tokens through a state of fixed size.
Value gated_delta_net(Builder& builder, Value stream, Value x, Activation output_gate = activation::swiglu);

// Whether the current layer has it, and not attention.
bool is_delta_layer(const Builder& builder);

}  // namespace hone
