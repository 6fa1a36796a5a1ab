#pragma once

#include <functional>
#include <span>

#include "backend/cpu/load.h"

namespace hone::cpu {

// Computes one node for `tokens` rows, given the first row of each input. Rows lie round_up(width, 4) floats apart.
using HostNode = std::function<void(int tokens, std::span<const float* const> inputs, float* out)>;

// The nodes of a GPU's graph that the CPU computes. They share scratch memory, so only one may run at a time.
struct HostNodes {
  EngineOptions options;
  Footprint footprint;
  size_t weight_bytes = 0;

  // Compiles a node that has no state, and loads its weights. What it returns may outlive this object.
  HostNode add(const Graph& graph, Value value);
  [[nodiscard]] size_t scratch_bytes() const;
};

}  // namespace hone::cpu
