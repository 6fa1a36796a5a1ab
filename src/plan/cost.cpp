#include "plan/cost.h"

#include <cmath>

namespace hone {
namespace {

// Kernels reach 85% of the read limit, and this fraction of the multiply limits.
double expected_seconds(const Cost& cost, const Limits& limits, double efficiency) {
  return limits.least_seconds({cost.bytes / 0.85, cost.integer_macs / efficiency, cost.float_macs / efficiency});
}

}  // namespace

double decode_seconds(const Cost& cost, const Limits& limits) { return expected_seconds(cost, limits, 0.25); }
double prefill_seconds(const Cost& cost, const Limits& limits) { return expected_seconds(cost, limits, 0.35); }

// Kernels reach a little less of the bus's rate than of the memory's. Where the CPU alone fills its memory's channels,
// the two only slow each other, and nothing is lost.
double share_of_bus(double bus_bytes, const Limits& cpu) {
  return bus_bytes > 0 ? 0.9 * bus_bytes / (0.9 * bus_bytes + cpu.bytes) : 0;
}

size_t weight_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Matrix* matrix : graph.matrices()) bytes += matrix->bytes();
  return bytes;
}

size_t expert_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (!node.is<op::Moe>()) continue;
    for (const Matrix* matrix : node.matrices()) bytes += matrix->bytes();
  }
  return bytes;
}

std::vector<Cost> node_costs(const Graph& graph, int depth) {
  std::vector<Cost> costs;
  bool every_row = true;
  for (const Node& node : graph.nodes()) {
    every_row = every_row && !node.is<op::KeepOutputs>();
    costs.push_back(every_row ? node.cost(depth) : Cost{.bytes = node.cost(depth).bytes});
  }
  return costs;
}

double state_traffic(const StateLayout& layout, int depth) {
  const size_t paged = layout.page_bytes * depth + layout.window_page_bytes * std::min(depth, layout.window);
  return 2 * static_cast<double>(layout.recurrent_bytes) + static_cast<double>(paged) / kPageTokens;
}

Cost token_cost(const Graph& graph, const StateLayout& layout, int depth) {
  Cost total{.bytes = state_traffic(layout, depth)};
  for (const Cost& cost : node_costs(graph, depth)) total += cost;
  return total;
}

double decode_step_bytes(const Graph& graph, const StateLayout& layout, int depth, int sequences) {
  double bytes = sequences * state_traffic(layout, depth);
  for (const Node& node : graph.nodes()) {
    const auto* moe = std::get_if<op::Moe>(&node.op);
    const double used = moe != nullptr ? static_cast<double>(moe->used) / moe->up.count : 1;
    bytes += node.cost(depth).bytes * (1 - std::pow(1 - used, sequences)) / used;
  }
  return bytes;
}

}  // namespace hone
