#include "graph/step_inputs.h"

#include "base/fail.h"
#include "graph/graph.h"

namespace hone {

void StepInputs::assign(std::span<const Chunk> chunks, const Graph& graph, const RunnerLimits& limits) {
  tokens.clear();
  outputs.clear();
  drafts.clear();
  depth = 0;
  for (const Chunk& chunk : chunks) {
    const auto count = static_cast<int>(chunk.tokens.size());
    if (chunk.outputs > count) fail("a chunk of {} tokens asks for {} outputs", count, chunk.outputs);
    depth = std::max(depth, chunk.position);
    for (int i = 0; i < count; ++i) {
      const Token token = chunk.tokens[i];
      if (graph.tokens() > 0 && (token < 0 || token >= graph.tokens()))
        fail("token {} is not among the model's {}", token, graph.tokens());
      if (i >= count - chunk.outputs) outputs.push_back(static_cast<int>(tokens.size()));
      if (i >= count - chunk.drafted) drafts.push_back(static_cast<int>(tokens.size()));
      const int position = chunk.position + i;
      tokens.push_back(
          {token, chunk.coordinates.empty() ? Coordinates{position, position, position} : chunk.coordinates[i],
           chunk.rows + ptrdiff_t{i} * graph.input_width(), chunk.image_rows.empty() ? nullptr : chunk.image_rows[i]});
    }
  }
  if (std::ssize(tokens) > limits.step_tokens || std::ssize(outputs) > limits.step_outputs ||
      std::ssize(drafts) > limits.step_drafts) {
    fail("a step of {} tokens, {} outputs and {} drafts is past the limits of {}, {} and {}", tokens.size(),
         outputs.size(), drafts.size(), limits.step_tokens, limits.step_outputs, limits.step_drafts);
  }
}

}  // namespace hone
