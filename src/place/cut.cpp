#include "place/cut.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "plan/cost.h"

namespace hone::place {
namespace {

template <class... Ops>
bool is(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

// In floats, for each position or for a sequence. A back end's bytes are in proportion.
double paged_floats(const Node& node) {
  const auto* attend = std::get_if<op::Attention>(&node.op);
  return attend != nullptr && attend->window == 0 ? 1.0 * attend->kv_heads * attend->head_size : 0;
}

double window_floats(const Node& node) {
  const auto* attend = std::get_if<op::Attention>(&node.op);
  return attend != nullptr && attend->window > 0 ? 1.0 * attend->kv_heads * attend->head_size : 0;
}

double recurrent_floats(const Node& node) {
  if (const auto* conv1d = std::get_if<op::Conv1d>(&node.op)) return 1.0 * node.width * (conv1d->taps - 1);
  const auto* rule = std::get_if<op::DeltaRule>(&node.op);
  return rule != nullptr ? 1.0 * node.width * rule->key_size : 0;
}

// Shares `bytes` among the nodes by their floats.
auto share_of(const Graph& graph, size_t bytes, double (*floats)(const Node&)) {
  double all = 0;
  for (const Node& node : graph.nodes()) all += floats(node);
  const double each = static_cast<double>(bytes) / std::max(all, 1.0);
  return [=](const Node& node) { return static_cast<size_t>(std::ceil(each * floats(node))); };
}

}  // namespace

std::vector<Value> find_cuts(const Graph& graph) {
  const auto size = static_cast<Value>(graph.nodes().size());
  std::vector<Value> last_reader(size);
  Value last_source = 0;
  for (Value value = 0; value < size; ++value) {
    for (const Value input : graph[value].inputs) last_reader[input] = value;
    if (is<op::Embedding, op::Input>(graph[value])) last_source = value;
  }

  std::vector<Value> cuts{0};
  std::set<Value> live;
  bool has_weights = false;
  for (Value value = 0; value + 1 < size && !is<op::KeepOutputs>(graph[value]); ++value) {
    if (!is<op::RopeTable>(graph[value])) live.insert(value);
    std::erase_if(live, [&](Value other) { return last_reader[other] <= value; });
    has_weights = has_weights || is<op::Matmul, op::Moe>(graph[value]);
    if (has_weights && value >= last_source && live == std::set{value}) {
      cuts.push_back(value + 1);
      has_weights = false;
    }
  }
  cuts.push_back(size);
  return cuts;
}

std::vector<Segment> measure_segments(const Graph& graph, std::span<const Value> cuts, const gpu::Needs& needs) {
  const auto page_bytes = share_of(graph, needs.page, paged_floats);
  const auto recurrent_bytes = share_of(graph, needs.recurrent, recurrent_floats);
  const auto window_bytes = share_of(graph, needs.window, window_floats);
  std::vector<Segment> segments;
  bool every_row = true;
  for (size_t index = 0; index + 1 < cuts.size(); ++index) {
    Segment& segment = segments.emplace_back();
    for (Value value = cuts[index]; value < cuts[index + 1]; ++value) {
      const Node& node = graph[value];
      every_row = every_row && !is<op::KeepOutputs>(node);
      (is<op::Moe>(node) ? segment.expert_bytes : segment.dense_bytes) += needs.weights[value];
      add_weights(is<op::Moe>(node) ? segment.experts : segment.dense, node, every_row);
      segment.page_bytes += page_bytes(node);
      segment.recurrent_bytes += recurrent_bytes(node);
      segment.window_bytes += window_bytes(node);
    }
    segment.dense.bytes += 2 * static_cast<double>(segment.recurrent_bytes);
  }
  return segments;
}

Piece cut_piece(const Graph& graph, Value first, Value last) {
  Piece piece;
  if (first > 0) piece.renamed[first - 1] = piece.graph.add(op::Input{graph[first - 1].width});
  for (Value value = first; value < last; ++value) {
    if (is<op::RopeTable>(graph[value])) continue;  // each piece works out those that it needs
    std::vector<Value> inputs;
    for (const Value input : graph[value].inputs) {
      if (!piece.renamed.contains(input)) piece.renamed[input] = piece.graph.add(graph[input].op);
      inputs.push_back(piece.renamed.at(input));
    }
    piece.renamed[value] = piece.graph.add(graph[value].op, std::move(inputs));
  }
  if (last < std::ssize(graph.nodes())) piece.graph.add(op::KeepOutputs{}, {piece.renamed.at(last - 1)});
  return piece;
}

}  // namespace hone::place
