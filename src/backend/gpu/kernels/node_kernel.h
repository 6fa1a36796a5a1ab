#pragma once

#include <vector>

#include "backend/gpu/kernels/kernel.h"
#include "graph/graph.h"

namespace hone::gpu {

// The kernel of one whole node, with no state or with recurrent state. A header in this folder offers one to the
// planner with a function `kernel_for(const op::Name&, const Target&)`, which gives null for a shape that it cannot
// take.
class NodeKernel : public Kernel {
 public:
  using Kernel::Kernel;

  // As the kernel reads them.
  [[nodiscard]] virtual std::vector<std::vector<float>> packed_weights() const = 0;
  [[nodiscard]] virtual size_t state_bytes() const { return 0; }
  [[nodiscard]] Traffic traffic(const Settings& /*settings*/, const StepSize& step) const override {
    return {.state_bytes = 2.0 * step.sequences * static_cast<double>(state_bytes()),
            .macs = cost(step.tokens, step.depth).float_macs};
  }

  // Lowering sets these.
  std::vector<Operand> inputs;
  std::vector<int> widths;  // of the inputs, and then of the result
  std::vector<Operand> weights;
  Operand result;
  size_t state_at = 0;

 protected:
  // Gives the latest job those, the first two under these names.
  void pass_operands(Code& code, std::initializer_list<std::string> input_fields,
                     std::initializer_list<std::string_view> weight_fields) const {
    for (size_t i = 0; i < input_fields.size(); ++i) code.pass_rows(input_fields.begin()[i], inputs[i], widths[i]);
    for (size_t i = 0; const std::string_view field : weight_fields) code.pass(field, weights[i++]);
    code.pass_result_rows("result", result, widths.back());
  }

  void pass_state(Code& code) const {
    code.pass("sequences", Operand::table(Count::sequences));
    code.pass("state_at", Operand::number(state_at), "uint");
  }

  static Extent each_sequence() { return {Operand::count(Count::sequences), 1}; }
};

// For any other operator.
std::unique_ptr<NodeKernel> kernel_for(const auto& /*op*/, const Target& /*target*/) { return nullptr; }

}  // namespace hone::gpu
