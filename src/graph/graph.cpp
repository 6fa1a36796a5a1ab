#include "graph/graph.h"

#include <tuple>
#include <utility>

#include "base/fail.h"

namespace hone {

std::optional<StateSpec> Node::state() const {
  const auto of = [](const auto& op) -> std::optional<StateSpec> {
    if constexpr (requires { op.state(); }) return op.state();
    return std::nullopt;
  };
  return std::visit(of, op);
}

Cost Node::cost(int depth) const {
  const auto of = [&](const auto& op) -> Cost {
    if constexpr (requires { op.cost(depth); }) return op.cost(depth);
    return {};
  };
  return std::visit(of, op);
}

std::vector<const Matrix*> Node::matrices() const {
  const auto of = [](const auto& op) -> std::vector<const Matrix*> {
    if constexpr (requires { op.matrices(); }) return op.matrices();
    return {};
  };
  return std::visit(of, op);
}

void Node::reference(const ReferenceCall& call) const {
  std::visit([&](const auto& op) { op.reference(call); }, op);
}

std::vector<Matrix*> Node::editable_matrices() {
  if (auto* embedding = std::get_if<op::Embedding>(&op); embedding != nullptr && !embedding->table.convert)
    return {&embedding->table};
  std::vector<Matrix*> own;
  for (const Matrix* matrix : matrices()) own.push_back(const_cast<Matrix*>(matrix));
  return own;
}

Value Graph::add(Operator op, std::vector<Value> inputs) {
  constexpr int kMaxNodes = 1 << 16;
  const Value value = size();
  if (value == kMaxNodes) fail("the model has more than {} operators, which is more than Hone takes", kMaxNodes);

  std::vector<int64_t> widths;
  for (const Value input : inputs) {
    if (input < std::max(outputs_from_, 0) || input >= value) fail("node {} cannot read node {}", value, input);
    widths.push_back(nodes_[input].width);
  }
  Shapes shapes(std::move(widths));
  const auto width = static_cast<int>(std::visit([&](const auto& any) { return any.shape(shapes); }, op));
  Node node{std::move(op), std::move(inputs), width};

  if (outputs_from_ >= 0 && (node.state() || node.inputs.empty() || node.is<op::KeepOutputs>()))
    fail("node {} needs every token, but follows KeepOutputs", value);
  if (node.is<op::KeepOutputs>()) outputs_from_ = value;
  if (const auto* input = std::get_if<op::Input>(&node.op))
    input_width_ = std::max(input_width_, input->offset + width);
  if (const auto* embedding = std::get_if<op::Embedding>(&node.op); embedding != nullptr && embedding->axis < 0)
    tokens_ = tokens_ > 0 ? std::min(tokens_, embedding->tokens()) : embedding->tokens();
  nodes_.push_back(std::move(node));
  return value;
}

void Graph::keep_hidden() {
  const Value input = nodes_.back().inputs.at(0);
  hidden_ = nodes_[input].is<op::Hadamard>() ? nodes_[input].inputs[0] : input;
}

Value Graph::state_owner(Value value) const {
  if (!nodes_[value].is<op::Attention>()) return value;
  const auto cache_of = [](const Node& node) {
    const auto& op = std::get<op::Attention>(node.op);
    const auto sources = op.encoder ? std::pair(-1, op.kv_heads) : std::pair(node.inputs[1], node.inputs[2]);
    return std::tuple(sources, op.head_size, op.window);
  };
  const auto owner = std::ranges::find_if(
      nodes_, [&](const Node& node) { return node.is<op::Attention>() && cache_of(node) == cache_of(nodes_[value]); });
  return static_cast<Value>(owner - nodes_.begin());
}

bool Graph::has_attention(bool (*matches)(const op::Attention&)) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return node.is<op::Attention>() && matches(std::get<op::Attention>(node.op)); });
}

bool Graph::is_encoder() const {
  return has_attention([](const op::Attention& op) { return op.encoder; });
}

bool Graph::needs_whole_images() const {
  return has_attention([](const op::Attention& op) { return op.mask == op::Attention::Mask::images; });
}

std::vector<const Matrix*> Graph::matrices() const {
  std::vector<const Matrix*> all;
  for (const Node& node : nodes_) std::ranges::copy(node.matrices(), std::back_inserter(all));
  return all;
}

Graph with_matrices(const Graph& graph, const std::function<void(Matrix&)>& edit) {
  Graph edited;
  for (Node node : graph.nodes()) {
    for (Matrix* matrix : node.editable_matrices()) edit(*matrix);
    edited.add(std::move(node.op), std::move(node.inputs));
  }
  if (graph.hidden()) edited.keep_hidden();
  return edited;
}

StatePlan::StatePlan(const Graph& graph, const std::function<size_t(Value)>& bytes_of)
    : offsets(graph.size()), bytes(graph.size()) {
  for (Value value = 0; value < graph.size(); ++value) {
    const std::optional<StateSpec> spec = graph[value].state();
    if (!spec) continue;
    const Value owner = graph.state_owner(value);
    if (owner == value) bytes[value] = bytes_of(value);
    offsets[value] = owner == value ? layout.add(spec->kind, bytes[value], spec->window) : offsets[owner];
  }
}

}  // namespace hone
