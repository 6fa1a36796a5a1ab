#include "graph/reference_runner.h"

#include <utility>

#include "base/fail.h"
#include "base/numbers.h"

namespace hone {

ReferenceRunner::ReferenceRunner(Graph graph, int step_tokens, int step_outputs)
    : graph_(std::move(graph)), state_(graph_, [&](Value value) {
        const StateSpec spec = *graph_[value].state();
        return round_up(sizeof(float) * spec.floats * (spec.paged() ? kPageTokens : 1), size_t{64});
      }) {
  layout_ = state_.layout;
  layout_.arithmetic = "reference";
  limits_ = {.vocabulary = graph_.nodes().back().width, .step_tokens = step_tokens, .step_outputs = step_outputs};
  for (const Node& node : graph_.nodes()) {
    Slot& slot = slots_.emplace_back(Slot{.row = std::vector<float>(node.width)});
    if (const auto* op = std::get_if<op::Matmul>(&node.op)) slot.weights = op->weight.read_floats(0, 0, node.width);
    limits_.weight_bytes += slot.weights.size() * sizeof(float);
  }
}

std::span<const std::span<float>> ReferenceRunner::run(std::span<const Chunk> chunks) {
  StepInputs inputs;
  inputs.assign(chunks, graph_, limits_);
  logits_.clear();
  for (auto token = inputs.tokens.begin(); const Chunk& chunk : chunks) {
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    for (const StateKind kind : {StateKind::page, StateKind::window}) {
      if (state_.layout.bytes(kind) > 0 && end > std::ssize(chunk.paged(kind)) * kPageTokens)
        fail("{} pages do not cover {} positions", chunk.paged(kind).size(), end);
    }
    for (int position = chunk.position; position < end; ++position, ++token) {
      const bool wanted = position >= end - chunk.outputs;
      for (Value value = 0; value < graph_.size() && (wanted || !graph_[value].is<op::KeepOutputs>()); ++value)
        evaluate(value, chunk, position, *token);
      if (wanted) logits_.push_back(slots_.back().row);
    }
  }
  outputs_.assign(logits_.begin(), logits_.end());
  return outputs_;
}

void ReferenceRunner::evaluate(Value value, const Chunk& chunk, int position, const TokenInput& token) {
  const Node& node = graph_[value];
  ReferenceCall call{.out = slots_[value].row, .token = token};
  for (const Value input : node.inputs) call.inputs.emplace_back(slots_[input].row);
  if (const auto* op = std::get_if<op::Matmul>(&node.op))
    return op->multiply(slots_[value].weights, 0, call.inputs[0], call.out);

  const auto own = [&](std::byte* block) { return reinterpret_cast<float*>(block + state_.offsets[value]); };
  const std::optional<StateSpec> spec = node.state();
  if (spec && !spec->paged()) call.state = {own(chunk.recurrent), spec->floats};

  // A page holds keys and then values, each as [position][element].
  std::array<std::vector<float>, 2> seen;
  for (size_t half = 0; spec && spec->paged() && half < seen.size(); ++half) {
    const In fresh = call.inputs[1 + half];
    const auto at = [&](int p) {
      return own(chunk.paged(spec->kind)[p / kPageTokens]) + (half * kPageTokens + p % kPageTokens) * fresh.size();
    };
    std::ranges::copy(fresh, at(position));
    for (int p = window_start(position, spec->window); p <= position; ++p)
      seen[half].insert(seen[half].end(), at(p), at(p) + fresh.size());
    call.inputs[1 + half] = seen[half];
  }
  node.reference(call);
}

}  // namespace hone
