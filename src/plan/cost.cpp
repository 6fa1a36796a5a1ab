#include "plan/cost.h"

namespace hone {

size_t weight_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Matrix* matrix : graph.matrices()) bytes += matrix->bytes();
  return bytes;
}

void add_weights(Cost& cost, const Node& node, bool every_row) {
  const auto add = [&](const Matrix& matrix, int used) {
    cost.bytes += static_cast<double>(matrix.row_bytes()) * matrix.rows * used;
    const double macs = every_row ? 1.0 * matrix.rows * matrix.columns * used : 0;
    (type_info(matrix.type).quantised() ? cost.integer_macs : cost.float_macs) += macs;
  };
  if (const auto* op = std::get_if<op::Matmul>(&node.op)) add(op->weight, 1);
  if (const auto* op = std::get_if<op::Moe>(&node.op)) {
    for (const Matrix* matrix : {&op->gate, &op->up, &op->down}) add(*matrix, op->used);
  }
}

Cost token_cost(const Graph& graph, const StateLayout& layout, int depth) {
  // Recurrent state is read and written; each cell of four bytes takes four operations.
  const auto recurrent = static_cast<double>(layout.recurrent_bytes);
  Cost cost{.bytes = 2 * recurrent + (static_cast<double>(layout.page_bytes) * depth +
                                      static_cast<double>(layout.window_page_bytes) * std::min(depth, layout.window)) /
                                         kPageTokens,
            .float_macs = recurrent};
  bool every_row = true;
  for (const Node& node : graph.nodes()) {
    every_row = every_row && !std::holds_alternative<op::KeepOutputs>(node.op);
    add_weights(cost, node, every_row);
    if (const auto* attend = std::get_if<op::Attention>(&node.op)) {
      cost.integer_macs += 2.0 * node.width * (depth - window_start(depth, attend->window));
    }
  }
  return cost;
}

}  // namespace hone
