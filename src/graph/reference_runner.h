#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/runner.h"

namespace hone {

// Interprets a graph with the reference operators, a node and a token at a time, with float weights and state.
// It is for tests: it compiles nothing, and it is very slow.
class ReferenceRunner final : public Runner {
 public:
  explicit ReferenceRunner(Graph graph, int step_tokens = 512, int step_outputs = 64);

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override;

 private:
  struct Slot {
    std::vector<float> rows;     // the node's result for each token of the current chunk
    std::vector<float> weights;  // of a Matmul
  };

  [[nodiscard]] Out row(Value value, int token);
  // A token's row of one of Attention's inputs, in the KV cache.
  [[nodiscard]] Out cached(Value value, const Chunk& chunk, int input, int position) const;
  void evaluate(Value value, const Chunk& chunk, int token, const TokenInput& input);

  Graph graph_;
  std::vector<Slot> slots_;  // one for each node
  StatePlan state_;
  std::vector<std::vector<float>> logits_;
  std::vector<std::span<float>> outputs_;
};

}  // namespace hone
