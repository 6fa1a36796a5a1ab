#pragma once

#include "backend/gpu/kernels/kernel.h"
#include "graph/graph.h"

namespace hone::gpu {

// Row operators, fused in this order. An absent operand means an absent operator.
struct RowProgram {
  int width = 0;
  Operand x;
  int terms = 1;    // rows of x that add up to one
  Operand indices;  // of x's rows
  Operand addend;
  Operand weight;
  int run = 0;
  float epsilon = 0;
  Operand angles;
  op::Rope rotation;
  int turned = 0;
  Operand gates;
  Activation activation{};
  bool one_gate = false;
  Operand residual;
  Operand factor;  // one float, of the sum with the residual

  [[nodiscard]] bool plain() const { return !gathers() && !weight && !angles && !gates && !residual; }
  [[nodiscard]] bool gathers() const { return terms > 1 || indices || addend; }
  [[nodiscard]] std::string description() const;
  // Sets the fields of a source/rows.h `Row`. By default, teams are fitted to the norm.
  void describe(Code& code, const std::string& field, int team = 0) const;
};

// The forms of source/rows.h.
enum class Form : uint8_t { floats, halves, bytes };
int row_bytes(Form form, int width);
// Sets the fields of a `Packed`, but for where it is.
void describe_packed(Code& code, const std::string& field, Form form, int width);

struct RowsSpec {
  RowProgram program;
  Form form{};
  Operand result;
};

class RowsKernel final : public KernelOf<RowsSpec> {
 public:
  using KernelOf::KernelOf;

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override;
  [[nodiscard]] std::vector<Choices> choices() const override { return {{Knob::threads, {256, 128, 512}}}; }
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
