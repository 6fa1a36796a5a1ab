#pragma once

#include <vector>

#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/tier.h"
#include "graph/graph.h"

namespace hone::cpu {

// The kernel of one whole node, with no state or with recurrent state. A header in this folder offers one to the
// planner with a function `kernel_for(const op::Name&, const Tier&)`.
class NodeKernel : public Kernel {
 public:
  // A node's NodeArguments::weights.
  [[nodiscard]] virtual std::vector<std::vector<float>> weights(const Operator& op) const = 0;
  // Completes `call`, and cuts it into tasks.
  virtual Work work(const Variant& variant, abi::NodeArguments& call) const = 0;

 protected:
  // A check, on an operator of this kernel's shape and random inputs of these widths.
  [[nodiscard]] bool matches(const Variant& variant, const Operator& op, std::initializer_list<int> widths,
                             double tolerance) const;
};

// For any other operator.
std::unique_ptr<NodeKernel> kernel_for(const auto& /*op*/, const Tier& /*tier*/) { return nullptr; }

}  // namespace hone::cpu
