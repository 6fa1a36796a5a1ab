#pragma once

#include <chrono>

#include "backend/cpu/program.h"
#include "tune/tuner.h"

namespace hone::place {

// Decides what a model uses on the CPU, by paired tests of whole steps on some of its own layers. A kernel that wins
// alone may lose there, beside the others' data in the caches. Every decision is stored.
class StepTuner {
 public:
  // `program` is the whole model's.
  StepTuner(const cpu::Program& program, const EngineOptions& options);

  // Runs the search of the program's kernels, tests what it found, and then tries the StepSettings. A test that has
  // begun may outlast the budget. Returns whether nothing is left to try.
  bool run(Tuner& kernels, Tuner::Mode mode, std::chrono::duration<double> budget, const Tuner::Progress& progress);

  [[nodiscard]] StepSettings best() const { return results_.read(program_.graph()).best; }
  // Whether those settings call for other kernels than the program's. `run` stops there, and needs a new program.
  [[nodiscard]] bool outdated() const;

 private:
  struct Move {
    std::string name;
    int StepSettings::* setting = nullptr;
    int value = 0;
    std::vector<Workload> workloads;  // that it can change
  };

  // If the search is `finished`, it forgets the settings that fail.
  void accept_kernels(bool finished);
  bool search(std::chrono::steady_clock::time_point deadline, const Tuner::Progress& progress);
  [[nodiscard]] StepSettings limited(StepSettings step) const;
  [[nodiscard]] StepSettings usable_step() const { return limited(best()); }
  [[nodiscard]] std::vector<Move> moves() const;
  [[nodiscard]] std::map<std::string, Configuration> pending(const PerWorkload<bool>& chosen) const;
  // The challenger's time over that of what is stored: 1 where it is no different, or was not tested.
  PerWorkload<double> compare(const cpu::Choice& challenger, std::span<const Workload> workloads, int prompt = 0);
  // The second's time over the first's.
  PerWorkload<double> time_pair(const std::array<cpu::Choice, 2>& pair, std::span<const Workload> workloads,
                                int prompt);

  const cpu::Program& program_;
  EngineOptions options_;
  StepSettings most_;  // that memory allows, judged before the tuner takes any
  TuningResults results_;
  Graph sample_;
};

}  // namespace hone::place
