#pragma once

#include "backend/gpu/runner.h"
#include "graph/lone_sequence.h"
#include "tune/testbed.h"

namespace hone::gpu {

// Times a kernel where it stands in the loaded model: all its launches of a step at depth, one after another, which
// keeps their weights as cold as they really are.
class ProgramTestbed final : public Testbed {
 public:
  // The depth is less than `depth` where memory is short, and on a software device.
  ProgramTestbed(std::shared_ptr<Device> device, const Graph& graph, Options options, int depth = 32768);

  [[nodiscard]] Program& program() { return *program_; }
  [[nodiscard]] int depth() const { return depth_; }
  // At most that which it began with.
  void set_depth(int depth) { depth_ = depth; }

  [[nodiscard]] std::vector<KernelUse> uses() const override;
  [[nodiscard]] const TuningResults& results() const override { return program_->results(); }
  [[nodiscard]] std::string explain() const override { return program_->explain(); }
  double least_seconds(const Tunable& kernel, Workload workload) override;
  double step_seconds(const KernelUse& use, Workload step) override;
  std::vector<Timer> timers(const Tunable& kernel, Workload workload, std::span<const Settings> entrants) override;

 private:
  [[nodiscard]] int rows_of(const Kernel& kernel) const;
  bool passes(CompiledKernel& compiled, Binary& binary);
  void begin_step(const Kernel& kernel);
  Timer timer(const CompiledKernel& compiled);

  std::unique_ptr<Program> program_;
  Limits limits_;
  ProgramRunner runner_;
  int depth_;
  LoneSequence sequence_;
  std::vector<Token> tokens_;
  std::vector<float> inputs_;
};

}  // namespace hone::gpu
