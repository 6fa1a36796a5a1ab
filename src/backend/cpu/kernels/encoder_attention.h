#pragma once

#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/launch.h"
#include "device/cpu/tier.h"
#include "graph/ops/attention.h"

namespace hone::cpu {

class EncoderAttentionKernel final : public Kernel {
 public:
  // With `bf16`, queries, keys, values and softmax weights are rounded to that, for its dot product.
  EncoderAttentionKernel(Tier tier, const op::Attention& op, bool bf16);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override { return {Workload::chunk}; }
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] size_t scratch_bytes(int rows) const;
  // Each span is a sequence. `call` gives q, k, v and the output.
  void run(const ThreadTeam& team, const Variant& variant, std::span<const abi::Span> spans, abi::EncoderArguments call,
           char* scratch) const;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload workload) const override;
  [[nodiscard]] bool fits(const Settings& settings) const override;

  Tier tier_;
  op::Attention op_;
  abi::EncoderShape shape_;
};

}  // namespace hone::cpu
