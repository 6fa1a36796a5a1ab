#pragma once

#include "base/entries.h"
#include "base/folders.h"
#include "graph/graph.h"
#include "hone/options.h"
#include "tune/tunable.h"

namespace hone {

// A kernel's settings for every workload that it is tuned for. They agree on the layout.
using Configuration = PerWorkload<Settings>;

Configuration default_configuration(const Tunable& kernel);

// What is known of one kernel, and how far its search has come.
struct TuningResult {
  Configuration best;
  Configuration accepted;  // on the CPU: the latest `best`, or part of it, that has made a whole step faster
  Configuration slowest;   // if `exhausted`
  int moves = 0;           // made so far
  int quiet_moves = 0;     // of those, since `best` last changed
  int exhausted = 0;       // whether every candidate has been timed
};

struct StepResult {
  StepSettings best;
  int moves = 0;  // made so far
};

struct GpuStepResult {
  GpuStepSettings best;
  int moves = 0;
};

// Results are per kernel, so models that share a shape share its tuning.
class TuningResults {
 public:
  // `identity` changes with whatever could change a kernel's speed.
  explicit TuningResults(Digest identity, const std::filesystem::path& folder = cache_folder() / "tuning")
      : entries_(folder), identity_(identity) {}

  // The defaults, if nothing valid is stored.
  [[nodiscard]] TuningResult read(const Tunable& kernel) const;
  // What a model that loads on a GPU should use. Its kernels were timed where they stand in a step.
  [[nodiscard]] Configuration best(const Tunable& kernel, Tuning tuning) const {
    return tuning == Tuning::off ? default_configuration(kernel) : read(kernel).best;
  }
  void write(const Tunable& kernel, const TuningResult& result) const;

  // These belong to all models whose matrices have the same shapes and types.
  [[nodiscard]] StepResult read(const Graph& graph) const;
  void write(const Graph& graph, const StepResult& result) const;
  [[nodiscard]] GpuStepResult read_gpu(const Graph& graph) const;
  void write(const Graph& graph, const GpuStepResult& result) const;

 private:
  Entries entries_;
  Digest identity_;
};

}  // namespace hone
