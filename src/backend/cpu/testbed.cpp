#include "backend/cpu/testbed.h"

#include "tune/race.h"

namespace hone::cpu {

TrialTestbed::TrialTestbed(KernelCache& cache, int threads, std::vector<KernelUse> uses, std::string explanation)
    : cache_(cache),
      uses_(std::move(uses)),
      explanation_(std::move(explanation)),
      results_(tuning_identity(cache.compiler(), threads)),
      bench_(threads),
      limits_(measure_limits(cache, bench_)) {
  for (const KernelUse& use : uses_) {
    for (const Workload workload : use.kernel->workloads())
      trials_[use.kernel][workload] = static_cast<const Kernel*>(use.kernel)->trial(workload, bench_);
  }
}

double TrialTestbed::least_seconds(const Tunable& kernel, Workload workload) {
  const Trial& trial = trials_.at(&kernel)[workload];
  return trial.scale * limits_.least_seconds(trial.cost);
}

double TrialTestbed::step_seconds(const KernelUse& use, Workload step) {
  return calls_in(use, step) * least_seconds(*use.kernel, trials_.at(use.kernel)[step].run ? step : shallow(step));
}

std::vector<Testbed::Timer> TrialTestbed::timers(const Tunable& kernel, Workload workload,
                                                 std::span<const Settings> entrants) {
  std::vector<KernelCache::Wanted> wanted;
  for (const Settings& settings : entrants) wanted.push_back({static_cast<const Kernel*>(&kernel), settings});
  const Trial& trial = trials_.at(&kernel)[workload];
  const int repeats = repeats_for(limits_.least_seconds(trial.cost), 100);

  std::vector<Timer> timers;
  for (const Variant& variant : cache_.load(wanted, bench_.pool())) {
    const auto run = [&trial, repeats, variant] {
      for (int repeat = 0; repeat < repeats; ++repeat) trial.run(variant);
    };
    const auto timer = [&trial, repeats, run] { return seconds_of(run) / repeats * trial.scale; };
    timers.push_back(variant.entry != nullptr ? timer : Timer());
  }
  return timers;
}

}  // namespace hone::cpu
