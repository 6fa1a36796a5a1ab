#pragma once

#include "backend/gpu/kernels/node_kernel.h"

namespace hone::gpu {

// Token by token or, where `stages` is 1, in chunks on the matrix unit.
class DeltaKernel final : public NodeKernel {
 public:
  DeltaKernel(const op::DeltaRule& op, const Target& target) : NodeKernel(target), op_(op) {}

  [[nodiscard]] Code code(const Settings& settings) const override;
  [[nodiscard]] Cost cost(int tokens, int depth) const override;
  [[nodiscard]] Traffic traffic(const Settings& settings, const StepSize& step) const override;
  [[nodiscard]] size_t state_bytes() const override;
  [[nodiscard]] std::vector<std::vector<float>> packed_weights() const override {
    return {op_.decay_rate, op_.decay_bias};
  }

 private:
  [[nodiscard]] std::string description() const override;
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override;
  [[nodiscard]] bool allows(const Settings& settings) const override;
  [[nodiscard]] Code chunked_code(int columns) const;
  [[nodiscard]] Code recurrent_code(const Settings& settings, int columns) const;

  const op::DeltaRule& op_;
};

inline auto kernel_for(const op::DeltaRule& op, const Target& target) {
  return op.key_size % 4 == 0 && op.value_size % 4 == 0 ? std::make_unique<DeltaKernel>(op, target) : nullptr;
}

}  // namespace hone::gpu
