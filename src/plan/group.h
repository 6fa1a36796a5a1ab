#pragma once

#include <functional>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "graph/graph.h"

// The passes that work on the graph: decompose and fuse.
namespace hone::plan {

// What a stage reads besides the row that passes through it.
struct Operand {
  int width = 0;
  Value rows = -1;  // a node's result, which has a row for each token; or else
  In weight;        // the same floats for all
  int run = 0;      // of the row's elements that share each of its own, unless that is one or all
};

// An operator that works on one row at a time. Element-wise operators that follow one another are one stage.
struct Stage {
  // The operands are x1, x2 and so on of an expression; a norm's weight, which `op` then lacks; or RoPE's table.
  std::variant<Expr, op::RmsNorm, op::Rope> op;
  std::vector<Operand> operands;

  [[nodiscard]] std::string name() const;
  // For checking a kernel. `values` has a row for each operand.
  [[nodiscard]] std::vector<float> reference(In x, std::span<const In> values) const;
};

// Nodes that run as one: rows come from a source, and pass through stages. After a matmul, those are its epilogue.
struct Group {
  Value source = 0;
  bool computes_source = false;  // or else it reads that node's result
  // A second matmul of the source's input, shape and type. It is computed too, and is the epilogue's x1.
  std::optional<Value> gate;
  std::vector<Stage> stages;
  Value result = 0;
  int readers = 0;  // of the result

  [[nodiscard]] size_t operands() const;
  // Whether its stages are at most one expression, with no operand in runs.
  [[nodiscard]] bool elementwise() const;
};

Group group_of_one(const Graph& graph, Value value);

// Whether a back end has a kernel for a group.
using Supports = std::function<bool(const Graph&, const Group&)>;

struct Decomposed {
  Graph graph;
  std::vector<Value> origins;  // [node]: in the graph that was given
};

// Replaces each operator that has no kernel by its decomposition, if it has one.
Decomposed decompose(Graph graph, const Supports& supports);

// Groups the nodes that the graph's results need, in an order of evaluation. A node that has no kernel stays alone.
std::vector<Group> fuse(const Graph& graph, const Supports& supports);

}  // namespace hone::plan
