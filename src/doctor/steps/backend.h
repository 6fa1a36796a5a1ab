#pragma once

#include <memory>
#include <optional>

#include "backend/cpu/program.h"
#include "backend/gpu/load.h"
#include "device/gpu.h"
#include "doctor/job.h"
#include "doctor/steps/benchmark_model.h"
#include "graph/runner.h"
#include "tune/tuner.h"

namespace hone::doctor {

// A step cannot run on this machine, and that is no fault.
class Skipped : public Error {
 public:
  using Error::Error;
};

// The main memory that a step may take, well short of swapping.
size_t host_room();

// Roughly what a step does with its model.
struct Effort {
  int loads = 1;
  int prompts = 0;  // of Backend::prompt_tokens()
  int depth = 0;    // of those
};

// The CPU or one GPU, running a whole model by itself.
class Backend {
 public:
  Backend() = default;  // the CPU
  explicit Backend(const Job& job);

  [[nodiscard]] const std::shared_ptr<gpu::Device>& gpu() const { return gpu_; }  // null for the CPU
  [[nodiscard]] bool software() const { return gpu_ && gpu_->properties().software; }
  // The context of the "deep" parts, and the length of a prompt.
  [[nodiscard]] int deep() const { return software() ? 512 : 65536; }
  [[nodiscard]] int prompt_tokens() const;

  // `threads` is for the CPU, here and below; 0 is one for each core.
  [[nodiscard]] Limits limits(int threads = 0) const;

  // The most that memory has room for, up to `layers`. Throws Skipped if that is nothing.
  [[nodiscard]] ModelSize fit(int layers = ModelSize::kPeriod) const;
  // The same, up to as many layers as the job has time for.
  [[nodiscard]] ModelSize fit(const Job& job, const Effort& effort) const;

  [[nodiscard]] std::unique_ptr<Runner> load(const Graph& graph, Tuning tuning = Tuning::off, int threads = 0) const;
  // It lasts until the next call, and must not outlive this.
  std::unique_ptr<Testbed> testbed(const Graph& graph, int depth);
  // As `hone tune` does, with a tuner of that testbed. Returns whether nothing is left to try.
  bool search(Tuner& tuner, std::chrono::duration<double> budget, const Tuner::Progress& progress) const;

 private:
  [[nodiscard]] size_t room() const;
  [[nodiscard]] size_t bytes_for(const Graph& graph) const;
  [[nodiscard]] gpu::Options gpu_options(Tuning tuning) const;

  std::shared_ptr<gpu::Device> gpu_;
  size_t most_bytes_ = SIZE_MAX;
  std::optional<cpu::Program> cpu_program_;  // of the testbed
};

Graph benchmark_graph(const ModelSize& size);

// "layers", "experts" and so on: every figure says what it was measured on.
Json figures_of(const ModelSize& size, const Graph& graph);

}  // namespace hone::doctor
