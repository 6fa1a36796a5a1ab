#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/kernels/kernel.h"
#include "plan/group.h"

namespace hone::cpu {

// Operators that work on one row at a time, fused into one pass.
struct RowProgram {
  int width = 0;
  std::vector<plan::Stage> stages;                       // with at most abi::kMaxOperands in all
  std::vector<std::optional<abi::InputFormat>> outputs;  // quantised, or floats; at most abi::kMaxRowOutputs
};

// Statements that return an expression's value for the vector x0, at `column` of row `r`. Its operands are
// `call.operands` from `first` on, but for the first `given`, which are declared already.
std::string expression_text(const plan::Stage& stage, size_t first, size_t given = 0);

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
