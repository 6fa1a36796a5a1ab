#pragma once

#include "backend/cpu/kernels/attention_batch.h"
#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/tier.h"
#include "graph/graph.h"

namespace hone::cpu {

class AttentionKernel final : public Kernel {
 public:
  // `bits` of each element in the KV cache.
  AttentionKernel(Tier tier, const op::Attention& op, int bits);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override;
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] const abi::AttentionShape& shape() const { return shape_; }
  [[nodiscard]] size_t state_bytes() const override {
    return size_t{1} * shape_.kv_heads * shape_.head_bytes() + shape_.index_bytes();
  }
  [[nodiscard]] size_t scratch_bytes(int rows) const;
  // For a step of this many rows.
  [[nodiscard]] AttentionBatch::Division division(const Variant& variant, int rows, int threads) const;
  [[nodiscard]] bool windowed() const { return shape_.window > 0; }

  // Writes the batch's keys and values to the KV cache, and runs attention. `call` gives the inputs, the output, and
  // the layer's offset and sinks.
  void run(const ThreadTeam& team, const Variant& variant, const AttentionBatch& batch, abi::AttentionArguments call,
           char* scratch) const;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload workload) const override;
  [[nodiscard]] bool fits(const Settings& settings) const override;
  Tier tier_;
  op::Attention op_;  // only its shape counts
  abi::AttentionShape shape_;
};

}  // namespace hone::cpu
