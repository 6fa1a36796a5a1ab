#pragma once

#include <optional>

#include "backend/gpu/kernels/rows.h"

namespace hone::gpu {

struct Router {
  const op::Moe* experts = nullptr;
  Operand logits;
  Operand scales;

  // Sets the fields of a source/router.h `Router`.
  void describe(Code& code, const std::string& field) const;
};

struct MatmulSpec {
  enum class Routing : uint8_t { dense, gather, scatter };  // as in source/matmul.h

  const Matrix* weight = nullptr;
  Operand matrix;
  Operand gate_matrix;  // of the same shape and type
  Operand bias;
  Operand gate_bias;
  Elementwise epilogue;
  Operand x;  // in the form that the kernel takes
  Operand result;
  Routing routing{};
  Router router;

  std::optional<RowProgram> prologue;  // gives x, in a matrix-vector matmul

  // Of a matrix-matrix matmul.
  bool half_result = false;
  Operand choices;
  Operand lists;
  int list_capacity = 0;

  [[nodiscard]] int used() const { return routing == Routing::dense ? 1 : router.experts->used; }
  [[nodiscard]] int input_width() const { return weight->columns * (routing == Routing::scatter ? used() : 1); }
  [[nodiscard]] int result_width() const { return weight->rows * (routing == Routing::gather ? used() : 1); }
  [[nodiscard]] int sides() const { return gate_matrix ? 2 : 1; }
  [[nodiscard]] double token_macs() const { return 1.0 * sides() * used() * weight->rows * weight->columns; }
};

class MatmulKernel : public KernelOf<MatmulSpec> {
 public:
  using KernelOf::KernelOf;

  [[nodiscard]] Cost cost(int tokens, int depth) const final;

 protected:
  [[nodiscard]] std::string description() const final;
  // Sets the job's `matmul`, and the weight of its call, in which the blocks at one x take this part of the rows.
  void describe(Code& code, const MatmulSpec& spec, double part_of_rows) const;
};

class GemvKernel final : public MatmulKernel {
 public:
  using MatmulKernel::MatmulKernel;

  static Form input_form(const Matrix& weight);
  // Whether a block should make its own input, which saves a launch.
  static bool takes_prologue(const Target& target, const MatmulSpec& spec);

  [[nodiscard]] Code code(const Settings& settings) const override;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override;
  [[nodiscard]] bool allows(const Settings& settings) const override;
  [[nodiscard]] bool joins(const MatmulSpec& spec) const override;
};

class GemmKernel final : public MatmulKernel {
 public:
  using MatmulKernel::MatmulKernel;

  static bool serves(const Target& target, const Matrix& weight);

  [[nodiscard]] Code code(const Settings& settings) const override;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override;
  [[nodiscard]] bool allows(const Settings& settings) const override;
  [[nodiscard]] bool joins(const MatmulSpec& spec) const override;
};

// Before a matrix-matrix matmul of experts: each token's choices, then each expert's list of them.
class RouteKernel final : public Kernel {
 public:
  RouteKernel(const Target& target, const MatmulSpec& spec, bool lists) : Kernel(target), spec_(spec), lists_(lists) {}

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override { return lists_ ? "list experts' tokens" : "choose experts"; }

  MatmulSpec spec_;
  bool lists_;
};

}  // namespace hone::gpu
