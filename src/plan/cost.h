#pragma once

#include "graph/cost.h"
#include "graph/graph.h"

namespace hone {

// Of the matrices that are loaded.
size_t weight_bytes(const Graph& graph);

// Adds what a token needs of a node's matrices. Their multiply-adds count only if `every_row` of a prompt needs them.
void add_weights(Cost& cost, const Node& node, bool every_row);

// What one more token needs at some depth: bytes if it is decoded alone, and multiply-adds if it is in a prompt.
Cost token_cost(const Graph& graph, const StateLayout& layout, int depth);

}  // namespace hone
