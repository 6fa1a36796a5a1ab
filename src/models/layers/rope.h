#pragma once

#include <vector>

#include "models/builder.h"

namespace hone {

struct RopeSettings {
  std::vector<float> frequencies;  // radians a position, for each pair
  double gain = 1;                 // of the rotated elements of queries and keys
  double head_gain = 1;            // of all their elements, in latent attention
  int context = 0;                 // positions that the scaling reaches
  int most_context = 0;            // or may reach, where the file leaves it in doubt
};

// Plain, linear, proportional, Llama 3, LongRoPE and YaRN scaling; any other throws. What is `asked` replaces the
// file's linear or YaRN scaling. RoPE covers `fraction` of a head, unless the file says otherwise.
RopeSettings read_rope(Builder& builder, const Config& config, const RopeScaling& asked, int head_size,
                       double fraction = 1);

RopeSettings plain_rope(double base, int pairs);

}  // namespace hone
