#pragma once

#include <map>

#include "backend/gpu/program.h"

namespace hone::gpu {

constexpr int kRecordedTokens = 64;  // beyond, launches take the host less time than the device

// Runs a program's steps. A step of few tokens is recorded, as a CUDA graph is, and then replayed.
class ProgramRunner : public Runner {
 public:
  explicit ProgramRunner(Program& program);
  explicit ProgramRunner(std::unique_ptr<Program> program) : ProgramRunner(*program) { owned_ = std::move(program); }

  [[nodiscard]] std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) override;
  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override;
  void accept(std::span<const int> counts) override;
  [[nodiscard]] std::span<float> maxima(int output) override { return program_.maxima(output); }
  [[nodiscard]] std::span<const float> hidden(int output) const override { return program_.hidden(output); }
  [[nodiscard]] ExpertTraffic expert_traffic() const override;

 private:
  void run_stages();

  std::unique_ptr<Program> owned_;
  Program& program_;
  std::map<StepShape, Submissions> steps_;
  std::vector<std::span<float>> outputs_;
};

}  // namespace hone::gpu
