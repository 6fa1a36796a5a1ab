#pragma once

#include <span>
#include <vector>

#include "graph/runner.h"

namespace hone {

class Graph;

// What the operators without inputs are told of one token.
struct TokenInput {
  Token token = 0;
  Coordinates coordinates{};
  const float* row = nullptr;  // for an op::Input
  const float* image_row = nullptr;
};

// A step's chunks, token by token. Every runner starts a step here.
struct StepInputs {
  // Throws if a token is not the model's, or the step is past the limits.
  void assign(std::span<const Chunk> chunks, const Graph& graph, const RunnerLimits& limits);

  std::vector<TokenInput> tokens;
  std::vector<int> outputs;  // the indices of the tokens that need logits
  std::vector<int> drafts;   // and of those that are drafted
  int depth = 0;             // the furthest position at which a chunk starts
};

}  // namespace hone
