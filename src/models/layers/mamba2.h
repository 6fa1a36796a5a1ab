#pragma once

#include "models/builder.h"

namespace hone {

// Whether the current layer has a Mamba-2 mixer.
bool is_mamba2_layer(const Builder& builder);

// That, as a Sublayer. Its last norm is over each group of heads, or else over all.
Value mamba2(Builder& builder, Value stream, Value x, bool norm_by_group);

}  // namespace hone
