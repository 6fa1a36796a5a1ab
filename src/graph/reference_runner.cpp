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
    Slot& slot = slots_.emplace_back();
    if (const auto* op = std::get_if<op::Matmul>(&node.op)) slot.weights = op->weight.read_floats(0, 0, node.width);
    limits_.weight_bytes += slot.weights.size() * sizeof(float);
  }
}

std::span<const std::span<float>> ReferenceRunner::run(std::span<const Chunk> chunks) {
  StepInputs inputs;
  inputs.assign(chunks, graph_, limits_);
  logits_.clear();
  for (auto token = inputs.tokens.begin(); const Chunk& chunk : chunks) {
    const auto count = static_cast<int>(chunk.tokens.size());
    const int end = chunk.position + count;
    for (const StateKind kind : {StateKind::page, StateKind::window}) {
      if (state_.layout.bytes(kind) > 0 && end > std::ssize(chunk.paged(kind)) * kPageTokens)
        fail("{} pages do not cover {} positions", chunk.paged(kind).size(), end);
    }
    for (int value = 0, first = 0; value < graph_.size(); ++value) {
      const Node& node = graph_[value];
      if (node.is<op::KeepOutputs>()) first = count - chunk.outputs;
      slots_[value].rows.resize(size_t{1} * count * node.width);
      for (int i = 0; node.is<op::Attention>() && i < count; ++i) {
        for (const int input : std::get<op::Attention>(node.op).cached_inputs())
          std::ranges::copy(row(node.inputs[input], i), cached(value, chunk, input, chunk.position + i).begin());
      }
      for (int i = first; i < count; ++i) evaluate(value, chunk, i, token[i]);
    }
    for (int i = count - chunk.outputs; i < count; ++i) {
      const Out logits = row(graph_.size() - 1, i);
      logits_.emplace_back(logits.begin(), logits.end());
    }
    token += count;
  }
  outputs_.assign(logits_.begin(), logits_.end());
  return outputs_;
}

Out ReferenceRunner::row(Value value, int token) {
  return reference::row(Out(slots_[value].rows), token, graph_[value].width);
}

// A page is [position][cached input][element].
Out ReferenceRunner::cached(Value value, const Chunk& chunk, int input, int position) const {
  const StateSpec spec = *graph_[value].state();
  std::byte* page = chunk.paged(spec.kind)[position / kPageTokens] + state_.offsets[value];
  const Out rows(reinterpret_cast<float*>(page), spec.floats * kPageTokens);
  const auto width = [&](int index) { return graph_[graph_[value].inputs[index]].width; };
  const int before = (input > 1 ? width(1) : 0) + (input > 2 ? width(2) : 0);
  return reference::row(rows, position % kPageTokens, spec.floats).subspan(before, width(input));
}

void ReferenceRunner::evaluate(Value value, const Chunk& chunk, int token, const TokenInput& input) {
  const Node& node = graph_[value];
  ReferenceCall call{.out = row(value, token), .token = input};
  for (const Value operand : node.inputs) call.inputs.emplace_back(row(operand, token));
  if (const auto* op = std::get_if<op::Matmul>(&node.op))
    return op->multiply(slots_[value].weights, 0, call.inputs[0], call.out);

  std::array<std::vector<float>, 5> seen;
  if (const auto* op = std::get_if<op::Attention>(&node.op)) {
    const int position = chunk.position + token;
    if (op->looks_ahead(chunk)) call.ahead = op->ahead(static_cast<int>(chunk.tokens.size()) - 1 - token);
    for (const int cached_input : op->cached_inputs()) {
      for (int p = window_start(position, op->window); p <= position + call.ahead; ++p)
        std::ranges::copy(cached(value, chunk, cached_input, p), std::back_inserter(seen[cached_input]));
      call.inputs[cached_input] = seen[cached_input];
    }
  } else if (const std::optional<StateSpec> spec = node.state()) {
    call.state = {reinterpret_cast<float*>(chunk.recurrent + state_.offsets[value]), spec->floats};
  }
  node.reference(call);
}

}  // namespace hone
