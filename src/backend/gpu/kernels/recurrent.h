#pragma once

#include "backend/gpu/kernels/kernel.h"
#include "graph/graph.h"

namespace hone::gpu {

struct Conv1dSpec {
  int channels = 0;
  int taps = 0;
  Operand x;
  Operand weights;  // [tap][channel]
  Operand result;
  size_t state_at = 0;

  [[nodiscard]] size_t state_bytes() const { return sizeof(float) * channels * (taps - 1); }
};

class Conv1dKernel final : public Kernel {
 public:
  Conv1dKernel(const Target& target, const Conv1dSpec& spec) : Kernel(target), spec_(spec) {}

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override { return {8.0 * tokens * spec_.channels}; }

 private:
  [[nodiscard]] std::string description() const override { return "conv1d " + std::to_string(spec_.channels); }
  [[nodiscard]] std::vector<Choices> choices() const override { return {{Knob::threads, {128, 64, 256}}}; }

  Conv1dSpec spec_;
};

struct DeltaSpec {
  const op::DeltaRule* rule = nullptr;
  Operand qkv;
  Operand a;
  Operand b;
  Operand decay_rates;
  Operand decay_biases;
  Operand result;
  size_t state_at = 0;

  [[nodiscard]] size_t state_bytes() const;
};

class DeltaKernel final : public Kernel {
 public:
  DeltaKernel(const Target& target, const DeltaSpec& spec);

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;

 private:
  [[nodiscard]] std::string description() const override;
  [[nodiscard]] std::vector<Choices> choices() const override;

  DeltaSpec spec_;
};

}  // namespace hone::gpu
