#pragma once

#include <optional>
#include <variant>

#include "backend/cpu/kernels/kernel.h"
#include "graph/graph.h"

namespace hone::cpu {

// Operators that work on one row at a time, fused into one pass.
struct RowProgram {
  // The row is the operator's first input. Its other input, or its weight, is the stage's operand.
  struct Stage {
    std::variant<op::RmsNorm, op::Gate, op::Add, op::Rope> op;
    int operand_width = 0;
  };
  int width = 0;
  std::vector<Stage> stages;                             // at most abi::kMaxStages
  std::vector<std::optional<abi::InputFormat>> outputs;  // quantised, or floats; at most abi::kMaxRowOutputs
};

class RowKernel final : public Kernel {
 public:
  explicit RowKernel(RowProgram program) : program_(std::move(program)) {}

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;

  [[nodiscard]] Work work(const Variant& variant, const abi::RowArguments& call, int rows) const;

 private:
  RowProgram program_;
};

}  // namespace hone::cpu
