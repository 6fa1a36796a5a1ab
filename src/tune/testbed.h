#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "graph/cost.h"
#include "tune/results.h"

namespace hone {

struct KernelUse {
  const Tunable* kernel = nullptr;
  int calls = 0;         // in a step
  int output_calls = 0;  // of those, on only the rows that need logits
};

// Where the tuner's kernels are compiled, checked and timed.
class Testbed {
 public:
  // Runs a kernel, and returns the seconds of one call.
  using Timer = std::function<double()>;

  virtual ~Testbed() = default;

  [[nodiscard]] virtual std::vector<KernelUse> uses() const = 0;
  [[nodiscard]] virtual const TuningResults& results() const = 0;
  // The settings that a model loads with.
  [[nodiscard]] virtual Configuration in_use(const TuningResult& result) const { return result.best; }
  // The launches, and each kernel's generated source.
  [[nodiscard]] virtual std::string explain() const = 0;
  // Of one call, at the device's limits.
  virtual double least_seconds(const Tunable& kernel, Workload workload) = 0;
  // Of the calls in a step, roughly.
  virtual double step_seconds(const KernelUse& use, Workload step) = 0;
  // One for each entrant; empty for those that fail their check. They last until the next call.
  virtual std::vector<Timer> timers(const Tunable& kernel, Workload workload, std::span<const Settings> entrants) = 0;
};

// The calls in one sample of a timer: enough to hide the cost of starting them, and its jitter.
inline int repeats_for(double least_seconds, int most) {
  constexpr double kSampleSeconds = 5e-4;
  return static_cast<int>(std::min<double>(most, std::ceil(kSampleSeconds / least_seconds)));
}

inline int calls_in(const KernelUse& use, Workload workload) {
  return shallow(workload) == Workload::chunk ? use.calls - use.output_calls : use.calls;
}

}  // namespace hone
