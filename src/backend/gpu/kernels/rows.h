#pragma once

#include "backend/gpu/kernels/kernel.h"
#include "plan/group.h"

namespace hone::gpu {

// An expression with its operands, or nothing.
struct Elementwise {
  static constexpr size_t kOperands = 3;
  struct Input {
    Operand at;  // none for a matmul's gate
    int width = 0;
    bool per_token = false;
    int run = 0;  // as in plan::Operand
  };

  std::optional<Expr> expression;
  std::vector<Input> operands;

  // Sets the fields of a source/elementwise.h `Elementwise`.
  void describe(Code& code, const std::string& field) const;
};

// Row operators, fused in this order. An absent operand means an absent operator.
struct RowProgram {
  int width = 0;
  Operand x;
  int terms = 1;    // rows of x that add up to one
  Operand choices;  // of those, if they are experts' and some may be missing
  Operand extra;    // one more term
  Operand indices;  // of x's rows
  Elementwise before;
  Operand weight;  // of the norm
  int run = 0;
  float epsilon = 0;
  Operand rope_table;
  op::Rope rope;
  int rope_width = 0;
  Elementwise after;

  // Whether the stages come in that order, at sizes that the kernels take.
  static bool takes(int width, std::span<const plan::Stage> stages);
  void append(const plan::Stage& stage, const std::vector<Elementwise::Input>& operands);

  // Whether nothing has to wait for the norm's scale.
  [[nodiscard]] bool scale_comes_last() const { return !weight || !after.expression || after.expression->linear(); }
  [[nodiscard]] std::string description() const;
  // Sets the fields of a source/rows.h `Row`. By default, teams are fitted to the norm.
  void describe(Code& code, const std::string& field, int team = 0) const;
};

struct RowsSpec {
  RowProgram program;
  Operand result;
  int each = 1;  // rows for a token
};

class RowsKernel final : public KernelOf<RowsSpec> {
 public:
  using KernelOf::KernelOf;

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override;
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {256, 128, 512}}};
  }
};

struct CopySpec {
  Operand from;
  Operand to;
  Count records{};
  int record_bytes = 0;
  Operand maxima;  // of the records, if they are rows of `logits`
  int logits = 0;
};

class CopyKernel final : public KernelOf<CopySpec> {
 public:
  using KernelOf::KernelOf;

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override { return "copy"; }
  [[nodiscard]] size_t most_parts() const override { return kTables; }
};

}  // namespace hone::gpu
