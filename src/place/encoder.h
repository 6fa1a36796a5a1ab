#pragma once

#include <memory>

#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "place/cards.h"
#include "place/layout.h"

namespace hone::place {

// Runs a graph that keeps no state, such as an embedding model or a vision tower. It lies on the first GPU that the
// options allow and that has room for it, or else on the CPU. For one thread at a time.
class Encoder {
 public:
  static constexpr int kMostSequences = 64;  // in a step

  // The graph ends in a KeepOutputs node.
  Encoder(Graph graph, EngineOptions options, int step_tokens, Opener open = open_api);

  // As Runner::run, but each chunk is a whole sequence, and names no state. A lost GPU is loaded again.
  std::span<const std::span<float>> run(std::span<const Chunk> chunks);
  void rest() {
    if (runner_) runner_->rest();
  }

  [[nodiscard]] const RunnerLimits& limits() const { return limits_; }
  [[nodiscard]] bool on_gpu() const { return stage_.has_value(); }
  [[nodiscard]] const std::optional<GpuStage>& gpu_stage() const { return stage_; }

 private:
  void load();
  std::unique_ptr<Runner> load_on_gpu();

  Graph graph_;
  EngineOptions options_;
  int step_tokens_;
  Opener open_;
  std::optional<std::map<std::string, int>> losses_;  // unset before the first
  std::optional<GpuStage> stage_;
  std::unique_ptr<Runner> runner_;
  RunnerLimits limits_;
  // A GPU's attention reads a KV cache, which each layer writes anew.
  std::map<StateKind, std::unique_ptr<StateMemory>> memories_;
  std::map<StateKind, std::vector<std::byte*>> pages_;
};

}  // namespace hone::place
