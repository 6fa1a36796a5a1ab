#include "place/cut.h"

#include <fmt/core.h>

#include <set>

#include "plan/cost.h"

namespace hone::place {
namespace {

void copy_nodes(const Graph& graph, Value first, Value last, Piece& piece) {
  for (Value value = first; value < last; ++value) {
    if (graph[value].is<op::RopeTable>()) continue;  // each piece works out those that it needs
    std::vector<Value> inputs;
    for (const Value input : graph[value].inputs) {
      if (!piece.renamed.contains(input)) piece.renamed[input] = piece.graph.add(graph[input].op);
      inputs.push_back(piece.renamed.at(input));
    }
    piece.renamed[value] = piece.graph.add(graph[value].op, std::move(inputs));
  }
}

}  // namespace

std::vector<Value> find_cuts(const Graph& graph) {
  const Value size = graph.size();
  std::vector<Value> last_reader(size);
  Value last_source = 0;
  for (Value value = 0; value < size; ++value) {
    for (const Value input : graph[value].inputs) last_reader[input] = value;
    if (graph[value].is<op::Embedding, op::ImageFeatures, op::Input>()) last_source = value;
  }

  std::vector<Value> cuts{0};
  std::set<Value> live;
  bool has_weights = false;
  for (Value value = 0; value + 1 < size && !graph[value].is<op::KeepOutputs>(); ++value) {
    if (!graph[value].is<op::RopeTable>()) live.insert(value);
    std::erase_if(live, [&](Value other) { return last_reader[other] <= value; });
    has_weights = has_weights || graph[value].is<op::Matmul, op::Moe>();
    if (has_weights && value >= last_source && live == std::set{value}) {
      cuts.push_back(value + 1);
      has_weights = false;
    }
  }
  cuts.push_back(size);
  return cuts;
}

std::vector<Segment> measure_segments(const Graph& graph, std::span<const Value> cuts, const gpu::Needs& needs) {
  const std::vector<Cost> costs = node_costs(graph, 0);
  std::vector<Segment> segments;
  for (size_t index = 0; index + 1 < cuts.size(); ++index) {
    Segment& segment = segments.emplace_back();
    StateLayout state;
    for (Value value = cuts[index]; value < cuts[index + 1]; ++value) {
      const bool routed = graph[value].is<op::Moe>();
      (routed ? segment.expert_bytes : segment.dense_bytes) += needs.weights[value];
      (routed ? segment.experts : segment.dense) += costs[value];
      const StateSpec spec = graph[value].state().value_or(StateSpec{});
      state.add(spec.kind, needs.state[value], spec.window);
    }
    segment.page_bytes = state.page_bytes;
    segment.snapshot_bytes = state.recurrent_bytes + state.window_bytes();
    segment.dense.bytes += state_traffic(state, 0);
  }
  segments.back().snapshot_bytes += sizeof(float) * graph.nodes().back().width;
  return segments;
}

Piece cut_piece(const Graph& graph, Value first, Value last) {
  Piece piece;
  if (first > 0) piece.renamed[first - 1] = piece.graph.add(op::Input{graph[first - 1].width});
  copy_nodes(graph, first, last, piece);
  if (last < graph.size()) piece.graph.add(op::KeepOutputs{}, {piece.renamed.at(last - 1)});
  if (last == graph.size() && graph.hidden()) piece.graph.keep_hidden();
  return piece;
}

Graph sample_layers(const Graph& graph, size_t wanted_bytes, size_t most_bytes) {
  const std::vector<Value> cuts = find_cuts(graph);
  const size_t last = cuts.size() - 2;
  std::vector<std::string> kinds(last + 1);
  std::vector<size_t> bytes(last + 1);
  for (size_t i = 0; i <= last; ++i) {
    for (Value value = cuts[i]; value < cuts[i + 1]; ++value) {
      kinds[i] += fmt::format("{} {} ", graph[value].op.index(), graph[value].state().value_or(StateSpec{}).window);
      for (const Matrix* matrix : graph[value].matrices()) {
        kinds[i] += fmt::format("{} {} ", type_info(matrix->type).name, matrix->bytes());
        bytes[i] += matrix->bytes();
      }
    }
  }

  std::set<size_t> kept{0, last};
  size_t total = bytes[0] + bytes[last];
  for (size_t i = 1; i < last; ++i) {
    const bool new_kind = std::ranges::none_of(kept, [&](size_t other) { return kinds[other] == kinds[i]; });
    const bool wanted = (new_kind || total < wanted_bytes) && total + bytes[i] <= most_bytes;
    if (!wanted && graph[cuts[i] - 1].width == graph[cuts[i + 1] - 1].width) continue;
    kept.insert(i);
    total += bytes[i];
  }

  Piece sample;
  for (const size_t i : kept) {
    if (i > 0) sample.renamed[cuts[i] - 1] = sample.graph.size() - 1;
    copy_nodes(graph, cuts[i], cuts[i + 1], sample);
  }
  return std::move(sample.graph);
}

}  // namespace hone::place
