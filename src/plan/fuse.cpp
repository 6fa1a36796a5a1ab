// One rule, which names no model and no device: an operator on rows joins the group of its first input, if nothing else
// reads that input and the back end has a kernel for the two together.
#include "plan/group.h"

namespace hone::plan {
namespace {

constexpr size_t kLongestExpression = 1024;  // characters; joining expressions can double their length each time

// Nodes that no result needs have none.
std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.size());
  ++readers.back();
  if (graph.hidden()) ++readers[*graph.hidden()];
  for (Value value = graph.size() - 1; value >= 0; --value) {
    for (const Value input : graph[value].inputs) readers[input] += readers[value] > 0 ? 1 : 0;
  }
  return readers;
}

// Matmuls of one input, which can share a launch.
bool siblings(const Graph& graph, Value a, Value b) {
  return b >= 0 && graph[a].is<op::Matmul>() && graph[b].is<op::Matmul>() && graph[a].inputs == graph[b].inputs;
}

bool same_shape_and_type(const Node& a, const Node& b) {
  return a.width == b.width && a.matrices()[0]->type == b.matrices()[0]->type;
}

// Returns false if that makes an expression too long.
bool append(Group& group, const Stage& stage) {
  const auto* next = std::get_if<Expr>(&stage.op);
  auto* last = group.stages.empty() ? nullptr : std::get_if<Expr>(&group.stages.back().op);
  if (next == nullptr || last == nullptr) {
    group.stages.push_back(stage);
    return true;
  }
  std::vector<Operand>& operands = group.stages.back().operands;
  std::vector<Expr> arguments{*last};
  for (const Operand& operand : stage.operands) {
    operands.push_back(operand);
    arguments.push_back(Expr::operand(static_cast<int>(operands.size())));
  }
  *last = next->substitute(arguments);
  return last->text().size() <= kLongestExpression;
}

}  // namespace

std::vector<Group> fuse(const Graph& graph, const Supports& supports) {
  const std::vector<int> readers = count_readers(graph);
  std::vector<std::optional<Group>> groups(graph.size());  // by their results
  const auto bare = [&](Value value) { return readers[value] == 1 && groups[value]->stages.empty(); };

  const auto joined = [&](const Group& own) -> std::optional<Group> {
    if (own.computes_source || readers[own.source] > 1) return std::nullopt;
    Group group = *groups[own.source];
    group.result = own.result;
    // An epilogue that waited for a sibling would cost a launch, unless the two are computed together.
    const std::vector<Operand>& operands = own.stages[0].operands;
    for (size_t i = 0; i < operands.size() && group.computes_source; ++i) {
      const Value other = operands[i].rows;
      if (!siblings(graph, group.source, other)) continue;
      if (i > 0 || !bare(own.source) || !bare(other) || !same_shape_and_type(graph[own.source], graph[other]))
        return std::nullopt;
      group.gate = other;
    }
    return append(group, own.stages[0]) && supports(graph, group) ? std::optional(std::move(group)) : std::nullopt;
  };

  for (Value value = 0; value < graph.size(); ++value) {
    if (readers[value] == 0) continue;
    Group own = group_of_one(graph, value);
    groups[value] = joined(own);
    if (groups[value]) {
      groups[own.source].reset();
      if (groups[value]->gate) groups[*groups[value]->gate].reset();
    } else {
      groups[value] = std::move(own);
    }
  }

  std::vector<Group> ordered;
  for (std::optional<Group>& group : groups) {
    if (!group) continue;
    group->readers = readers[group->result];
    ordered.push_back(*std::move(group));
  }
  return ordered;
}

}  // namespace hone::plan
