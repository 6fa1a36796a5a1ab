#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

// What each operator means, for one token, in the plainest code and with sums in double. Kernels are checked
// against these. Sizes are not checked, and `out` must not overlap an input.
namespace hone::reference {

using In = std::span<const float>;
using Out = std::span<float>;

void rms_norm(const op::RmsNorm& norm, In x, Out out);

// `weights` is [out.size()][x.size()]. `bias` may be empty.
void project(In weights, In bias, In x, Out out, float cap = 0);

void gate(Activation activation, In x, In gates, Out out);
void add(const op::Add& op, In a, In b, Out out);
void angles(const op::RopeTable& op, int position, Out out);
void rotate(const op::Rope& op, In x, In angles, Out out);

// `keys` and `values` are [position][kv head][head size], and end with this token's. They may start before
// its window.
void attend(const op::Attention& op, In query, In keys, In values, Out out);

// `state` is the last taps - 1 inputs, [token][channel], oldest first.
void convolve(const op::Conv1d& op, In x, Out state, Out out);

// `state` is [value head][key size][value size].
void delta_rule(const op::DeltaRule& op, In qkv, In a, In b, Out state, Out out);

struct Choice {
  int expert = 0;
  float weight = 0;
};

// Best first.
std::vector<Choice> choose_experts(In logits, int used, bool renormalize);

// Reads the chosen experts from the disk.
void experts(const op::Moe& op, In x, In logits, Out out);

}  // namespace hone::reference
