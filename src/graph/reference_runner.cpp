#include "graph/reference_runner.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "graph/reference.h"

namespace hone {

using reference::In;
using reference::Out;

// Computes one node for one token of a chunk.
class ReferenceRunner::Evaluator {
 public:
  Evaluator(std::vector<Slot>& slots, const Node& node, Slot& slot, const Chunk& chunk, int index)
      : slots_(slots), node_(node), slot_(slot), chunk_(chunk), index_(index) {}

  void operator()(const op::Embedding& op) { op.read(chunk_.tokens[index_], slot_.row); }
  void operator()(const op::Input& op) {
    std::copy_n(chunk_.rows + ptrdiff_t{index_} * op.width, op.width, slot_.row.begin());
  }
  void operator()(const op::RmsNorm& op) { reference::rms_norm(op, in(0), slot_.row); }
  void operator()(const op::Matmul& op) { reference::project(slot_.weights, op.bias, in(0), slot_.row, op.cap); }
  void operator()(const op::Gate& op) { reference::gate(op.activation, in(0), in(1), slot_.row); }
  void operator()(const op::Add& op) { reference::add(op, in(0), in(1), slot_.row); }
  void operator()(const op::RopeTable& op) { reference::angles(op, position(), slot_.row); }
  void operator()(const op::Rope& op) { reference::rotate(op, in(0), in(1), slot_.row); }
  void operator()(const op::Attention& op) {
    reference::attend(op, in(0), cache(op, 0, in(1)), cache(op, 1, in(2)), slot_.row);
  }
  void operator()(const op::Conv1d& op) { reference::convolve(op, in(0), state(chunk_.recurrent), slot_.row); }
  void operator()(const op::Moe& op) { reference::experts(op, in(0), in(1), slot_.row); }
  void operator()(const op::KeepOutputs& /*op*/) { std::ranges::copy(in(0), slot_.row.begin()); }
  void operator()(const op::DeltaRule& op) {
    reference::delta_rule(op, in(0), in(1), in(2), state(chunk_.recurrent), slot_.row);
  }

 private:
  [[nodiscard]] In in(int input) const { return slots_[node_.inputs[input]].row; }
  [[nodiscard]] int position() const { return chunk_.position + index_; }
  [[nodiscard]] Out state(std::byte* bytes) const {
    return {reinterpret_cast<float*>(bytes) + slot_.state_offset, slot_.state_floats};
  }

  // Stores this token's keys (half 0) or values (half 1), and gathers those that it sees.
  [[nodiscard]] std::vector<float> cache(const op::Attention& op, size_t half, In fresh) const {
    const auto at = [&](int p) {
      return state(chunk_.paged(op.state())[p / kPageTokens])
          .subspan((half * kPageTokens + p % kPageTokens) * fresh.size(), fresh.size());
    };
    std::ranges::copy(fresh, at(position()).begin());
    const int start = window_start(position(), op.window);
    std::vector<float> all((position() + 1 - start) * fresh.size());
    auto next = all.begin();
    for (int p = start; p <= position(); ++p) next = std::ranges::copy(at(p), next).out;
    return all;
  }

  std::vector<Slot>& slots_;
  const Node& node_;
  Slot& slot_;
  const Chunk& chunk_;
  int index_;
};

ReferenceRunner::ReferenceRunner(Graph graph, int step_tokens, int step_outputs)
    : graph_(std::move(graph)),
      layout_{.arithmetic = "reference"},
      limits_{.vocabulary = graph_.nodes().back().width, .step_tokens = step_tokens, .step_outputs = step_outputs} {
  for (const Node& node : graph_.nodes()) {
    Slot& slot = slots_.emplace_back(Slot{.row = std::vector<float>(node.width)});
    const auto reserve = [&](size_t& bytes, size_t floats) {
      slot.state_offset = bytes / sizeof(float);
      slot.state_floats = floats;
      bytes += round_up(floats * sizeof(float), size_t{64});
    };
    if (const auto* project = std::get_if<op::Matmul>(&node.op)) {
      slot.weights = project->weight.read_floats(0, 0, project->weight.rows);
      limits_.weight_bytes += slot.weights.size() * sizeof(float);
    } else if (const auto* attend = std::get_if<op::Attention>(&node.op)) {
      slot.state_floats = size_t{2} * kPageTokens * attend->kv_heads * attend->head_size;
      slot.state_offset = layout_.add_attention(slot.state_floats * sizeof(float), attend->window) / sizeof(float);
    } else if (const auto* convolve = std::get_if<op::Conv1d>(&node.op)) {
      reserve(layout_.recurrent_bytes, slot.row.size() * (convolve->taps - 1));
    } else if (const auto* rule = std::get_if<op::DeltaRule>(&node.op)) {
      reserve(layout_.recurrent_bytes, slot.row.size() * rule->key_size);
    }
  }
}

std::span<const std::span<float>> ReferenceRunner::run(std::span<const Chunk> chunks) {
  check(chunks);
  logits_.clear();
  for (const Chunk& chunk : chunks) {
    for (int index = 0; index < std::ssize(chunk.tokens); ++index) {
      const bool wanted = index >= std::ssize(chunk.tokens) - chunk.outputs;
      for (Value value = 0; value < std::ssize(slots_); ++value) {
        const Node& node = graph_[value];
        if (!wanted && std::holds_alternative<op::KeepOutputs>(node.op)) break;
        std::visit(Evaluator(slots_, node, slots_[value], chunk, index), node.op);
      }
      if (wanted) logits_.push_back(slots_.back().row);
    }
  }
  outputs_.assign(logits_.begin(), logits_.end());
  return outputs_;
}

// Holds callers to the whole contract, so that what works here works with any runner.
void ReferenceRunner::check(std::span<const Chunk> chunks) const {
  int64_t tokens = 0;
  int64_t outputs = 0;
  for (const Chunk& chunk : chunks) {
    const int64_t length = std::ssize(chunk.tokens);
    if (chunk.outputs > length) fail("a chunk of {} tokens asks for {} outputs", length, chunk.outputs);
    for (const StateKind kind : {StateKind::page, StateKind::window}) {
      if (layout_.bytes(kind) > 0 && chunk.position + length > std::ssize(chunk.paged(kind)) * kPageTokens) {
        fail("{} pages do not cover {} positions", chunk.paged(kind).size(), chunk.position + length);
      }
    }
    graph_.check_tokens(chunk.tokens);
    tokens += length;
    outputs += chunk.outputs;
  }
  if (tokens > limits_.step_tokens || outputs > limits_.step_outputs) {
    fail("a step of {} tokens and {} outputs is past the runner's limits", tokens, outputs);
  }
}

}  // namespace hone
