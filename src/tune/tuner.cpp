#include "tune/tuner.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>

#include "base/fail.h"

namespace hone {
namespace {

constexpr double kNegligibleFraction = 0.003;

FileLock tuning_lock() {
  std::optional<FileLock> lock = FileLock::attempt(cache_folder() / "tuning.lock");
  if (!lock) fail("another Hone is tuning on this machine; try again when it has finished");
  return std::move(*lock);
}

}  // namespace

nlohmann::ordered_json KernelReport::figures() const {
  return {{"name", name},
          {"workload", name_of(workload)},
          {"calls", calls},
          {"settings", describe(settings)},
          {"default_us", 1e6 * default_seconds},
          {"tuned_us", 1e6 * tuned_seconds},
          {"share_of_limit", least_seconds / tuned_seconds}};
}

Tuner::Tuner(const std::function<std::unique_ptr<Testbed>()>& make_testbed)
    : lock_(tuning_lock()), testbed_(make_testbed()) {
  for (const KernelUse& use : testbed_->uses()) {
    if (!use.kernel->workloads().empty()) subjects_.emplace_back(use);
  }
  estimate_fractions();
}

void Tuner::estimate_fractions() {
  for (int index = 0; index < kWorkloads; ++index) {
    std::vector<double> seconds;
    for (const Subject& subject : subjects_)
      seconds.push_back(testbed_->step_seconds(subject.use, static_cast<Workload>(index)));
    const double total = std::reduce(seconds.begin(), seconds.end());
    for (size_t i = 0; i < seconds.size() && total > 0; ++i)
      subjects_[i].fraction = std::max(subjects_[i].fraction, seconds[i] / total);
  }
}

std::vector<Standing> Tuner::referee(Subject& subject, Workload workload, std::span<const Settings> entrants) {
  const std::vector<Testbed::Timer> timers = testbed_->timers(*subject.use.kernel, workload, entrants);
  std::vector<size_t> valid;
  for (size_t i = 0; i < timers.size(); ++i) {
    if (timers[i]) valid.push_back(i);
  }
  if (valid.empty())
    fail("no variant of the kernel \"{}\" passes its check; please report this", subject.use.kernel->name());
  timers[valid[0]]();  // touches the trial's memory
  const std::vector<Standing> raced = race(valid.size(), [&](size_t i) { return timers[valid[i]](); });

  constexpr double kNever = std::numeric_limits<double>::infinity();
  std::vector<Standing> standings(entrants.size(), {kNever, kNever});
  for (size_t i = 0; i < valid.size(); ++i) standings[valid[i]] = raced[i];
  return standings;
}

bool Tuner::run(Mode mode, std::chrono::duration<double> budget, const Progress& progress) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  struct Open {
    Subject* subject;
    std::unique_ptr<Search> search;
  };
  std::vector<Open> open;
  for (Subject& subject : subjects_) {
    const Tunable& kernel = *subject.use.kernel;
    if (subject.fraction < kNegligibleFraction) continue;
    TuningResult result = testbed_->results().read(kernel);
    if (mode == Mode::from_slowest) {
      if (result.exhausted == 0) fail("the slowest candidates are not known yet; finish a run with --exhaustive first");
      result = {.best = result.slowest, .accepted = result.accepted, .slowest = result.slowest, .exhausted = 1};
      testbed_->results().write(kernel, result);
    }
    PerWorkload<double> weights{};
    for (const Workload w : kernel.workloads()) {
      if (calls_in(subject.use, w) > 0) weights[w] = shallow(w) == Workload::few ? 0.5 : 1;
    }
    open.push_back({&subject, std::make_unique<Search>(kernel, weights, result, [this, &subject](auto... race) {
                      return referee(subject, race...);
                    })});
  }

  for (;;) {
    const auto to_exhaust = [&](const Open& o) {
      return mode == Mode::exhaustive && o.search->result().exhausted == 0;
    };
    std::erase_if(open, [&](const Open& o) { return o.search->settled() && !to_exhaust(o); });
    if (open.empty() || std::chrono::steady_clock::now() >= deadline) return open.empty();

    // Time goes to kernels by their fraction of a step.
    const Open& next = *std::ranges::max_element(
        open, {}, [](const Open& o) { return o.subject->fraction / (o.subject->spent + 0.2); });
    progress(next.subject->use.kernel->name());
    next.subject->spent += seconds_of([&] { to_exhaust(next) ? next.search->exhaust() : next.search->move(); });
    testbed_->results().write(*next.subject->use.kernel, next.search->result());
  }
}

std::vector<KernelReport> Tuner::report() {
  std::vector<KernelReport> reports;
  for (Subject& subject : subjects_) {
    const Tunable& kernel = *subject.use.kernel;
    const Configuration best = testbed_->in_use(testbed_->results().read(kernel));
    for (const Workload workload : kernel.workloads()) {
      const int calls = calls_in(subject.use, workload);
      if (calls == 0) continue;
      std::vector entrants{kernel.defaults(workload)};
      if (best[workload] != entrants[0]) entrants.push_back(best[workload]);
      const std::vector<Standing> standings = referee(subject, workload, entrants);
      reports.push_back({kernel.name(), workload, calls, best[workload], standings.front().seconds,
                         standings.back().seconds, testbed_->least_seconds(kernel, workload)});
    }
  }
  return reports;
}

}  // namespace hone
