#pragma once

#include <optional>

#include "backend/gpu/kernels/rows.h"

namespace hone::gpu {

struct Router {
  const op::Moe* experts = nullptr;
  Operand logits;
  Operand scales;
  Operand bias;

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
  Operand scales;  // of whole matrices
  Operand gate_scales;
  Elementwise epilogue;
  Operand x;  // in the form that the kernel takes
  Operand result;
  std::optional<RowProgram> prologue;  // gives x, in a GEMV
  bool early = false;                  // the launch before this one writes nothing that the prologue reads

  Routing routing{};
  Router router;
  Operand choices;               // if a launch has made them
  Operand lists;                 // if a block takes one expert's tokens, and not one token's experts
  bool lists_by_expert = false;  // or else by entry, for each kFewTokens tokens
  int list_capacity = 0;
  Operand places;          // in the expert cache; the matrices are then offsets
  uint32_t bus_turns = 0;  // as in source/router.h

  [[nodiscard]] int used() const { return routing == Routing::dense ? 1 : router.experts->used; }
  // Of a batched matmul. The widths below are one head's.
  [[nodiscard]] int heads() const { return routing == Routing::dense ? weight->count : 1; }
  // Experts that lie side by side in a row, and rows for a token.
  [[nodiscard]] int abreast() const { return lists ? 1 : used(); }
  [[nodiscard]] int rows_each() const { return lists ? used() : 1; }
  [[nodiscard]] int input_width() const { return weight->columns * (routing == Routing::scatter ? abreast() : 1); }
  [[nodiscard]] int result_width() const { return weight->rows * (routing == Routing::gather ? abreast() : 1); }
  [[nodiscard]] int sides() const { return gate_matrix ? 2 : 1; }
  [[nodiscard]] double token_macs() const { return 1.0 * sides() * heads() * used() * weight->rows * weight->columns; }
};

class MatmulKernel : public KernelOf<MatmulSpec> {
 public:
  using KernelOf::KernelOf;

  [[nodiscard]] Cost cost(int tokens, int depth) const final;

 protected:
  [[nodiscard]] std::string description() const final;
  // Sets the job's `matmul`, and the weight of its call, in which the blocks at one x take this part of the rows.
  void describe(Code& code, const MatmulSpec& spec, double part_of_rows) const;
  // The bytes that blocks read of a part's weights, if each takes this many tokens of a matrix or of an expert. The
  // router is taken to have no favourites.
  static double bytes_read(const MatmulSpec& spec, int tokens, int block_tokens);
  // `bytes_of` gives those of a part.
  [[nodiscard]] Traffic traffic_of(int tokens, Unit unit,
                                   const std::function<double(const MatmulSpec&)>& bytes_of) const;
};

class GemvKernel final : public MatmulKernel {
 public:
  using MatmulKernel::MatmulKernel;

  static Form input_form(const Matrix& weight);
  // Whether a block should make its own input, which saves a launch.
  static bool takes_prologue(const Target& target, const MatmulSpec& spec);

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Traffic traffic(const Settings& settings, const StepSize& step) const override;

 private:
  struct Division {
    int team = 0;
    int block_rows = 0;
  };

  [[nodiscard]] double bytes() const;  // of weights, for one token
  [[nodiscard]] Division division(const MatmulSpec& spec, const Settings& settings) const;
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override;
  [[nodiscard]] bool allows(const Settings& settings) const override;
  [[nodiscard]] bool joins(const MatmulSpec& spec) const override;
};

// It multiplies in the form of its input: halves or, under CUDA, bytes.
class GemmKernel final : public MatmulKernel {
 public:
  using MatmulKernel::MatmulKernel;

  static bool serves(const Target& target, const Matrix& weight);
  static int default_bits(const Properties& device);
  // `bits` is as in GpuStepSettings.
  static Form input_form(const Target& target, const Matrix& weight, int bits);

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Traffic traffic(const Settings& settings, const StepSize& step) const override;

 private:
  // Of a subgroup.
  struct Tiling {
    int row_tiles = 0;  // 0 if the block cannot be divided
    int token_tiles = 0;
  };

  [[nodiscard]] bool in_bytes() const { return parts_[0].x.form == Form::bytes; }
  [[nodiscard]] Tiling tiling(const Settings& settings) const;
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override;
  [[nodiscard]] bool allows(const Settings& settings) const override;
  [[nodiscard]] bool joins(const MatmulSpec& spec) const override;
};

// Chooses each token's experts. It can also list the entries of each kFewTokens tokens by expert.
class RouteKernel final : public Kernel {
 public:
  // `spec.lists` is set only for that. `host_choices` gets a copy, if the experts are cached.
  RouteKernel(const Target& target, MatmulSpec spec, Operand host_choices)
      : Kernel(target), spec_(std::move(spec)), host_choices_(host_choices) {}

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override { return "choose experts"; }

  MatmulSpec spec_;
  Operand host_choices_;
};

// For more tokens, lists all of each expert's entries.
class GroupKernel final : public Kernel {
 public:
  GroupKernel(const Target& target, MatmulSpec spec) : Kernel(target), spec_(std::move(spec)) {}

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override { return {.bytes = 12.0 * tokens * spec_.used()}; }

 private:
  [[nodiscard]] std::string description() const override { return "list experts' tokens"; }

  MatmulSpec spec_;
};

}  // namespace hone::gpu
