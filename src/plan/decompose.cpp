#include <numeric>

#include "plan/group.h"

namespace hone::plan {
namespace {

template <class Op>
concept Decomposable = requires(const Op& op, Graph& graph) { op.decompose(graph, std::span<const Value>()); };

}  // namespace

// A decomposition may use operators that need one too, so this repeats until nothing changes.
Decomposed decompose(Graph graph, const Supports& supports) {
  std::vector<Value> origins(graph.size());
  std::iota(origins.begin(), origins.end(), 0);
  for (bool changed = true; std::exchange(changed, false);) {
    Decomposed next;
    std::vector<Value> renamed;
    for (Value value = 0; value < graph.size(); ++value) {
      std::vector<Value> inputs = graph[value].inputs;
      for (Value& input : inputs) input = renamed[input];
      const auto add = [&]<class Op>(const Op& op) -> Value {
        if constexpr (Decomposable<Op>) {
          if (!supports(graph, group_of_one(graph, value))) return changed = true, op.decompose(next.graph, inputs);
        }
        return next.graph.add(op, inputs);
      };
      renamed.push_back(std::visit(add, graph[value].op));
      next.origins.resize(next.graph.size(), origins[value]);
    }
    if (graph.hidden()) next.graph.keep_hidden();
    graph = std::move(next.graph);
    origins = std::move(next.origins);
  }
  return {std::move(graph), std::move(origins)};
}

}  // namespace hone::plan
