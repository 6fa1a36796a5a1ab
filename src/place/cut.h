#pragma once

#include <map>
#include <span>
#include <vector>

#include "backend/gpu/load.h"
#include "graph/graph.h"
#include "place/planner.h"

namespace hone::place {

// The first node of each segment, and then the end. Only one value crosses a cut, apart from the RoPE tables.
std::vector<Value> find_cuts(const Graph& graph);

std::vector<Segment> measure_segments(const Graph& graph, std::span<const Value> cuts, const gpu::Needs& needs);

// Part of a graph, made whole: what crosses the first cut is its Input, and what crosses the last is its result.
struct Piece {
  Graph graph;
  std::map<Value, Value> renamed;  // from the whole graph's values
};

Piece cut_piece(const Graph& graph, Value first, Value last);

// A shorter model, which takes as long a layer and means nothing: the first and last segments, one of each kind between
// them, and more up to `wanted_bytes`. Those between are left out as far as `most_bytes` demands.
Graph sample_layers(const Graph& graph, size_t wanted_bytes, size_t most_bytes);

}  // namespace hone::place
