#include "place/step_tuner.h"

#include <algorithm>
#include <set>

#include "backend/cpu/load.h"
#include "base/topology.h"
#include "graph/budget.h"
#include "place/cut.h"
#include "plan/cost.h"
#include "tune/race.h"
#include "tune/stopwatch.h"

namespace hone::place {
namespace {

constexpr int kDeepContext = 8192;
constexpr int kLargestChunk = 2048;
constexpr int kFewSequences = 6;
constexpr double kSampleSeconds = 0.06;

// For each of the two models in a test.
size_t room(const EngineOptions& options) {
  return std::min(spare_memory(system_memory()), options.memory != 0 ? options.memory : SIZE_MAX) / 3;
}

bool wins(const PerWorkload<double>& ratios) { return std::ranges::max(ratios) <= 1 && std::ranges::min(ratios) < 1; }

// One workload on one runner.
class Lap {
 public:
  Lap(Runner& runner, Workload workload, int prompt)
      : prompt_(shallow(workload) == Workload::chunk ? prompt : 0),
        stopwatch_(runner, is_deep(workload) ? kDeepContext : 0, std::max(prompt, kMostSteps),
                   shallow(workload) == Workload::few ? kFewSequences : 1) {}

  double run(int steps) { return prompt_ > 0 ? stopwatch_.prefill(prompt_) : stopwatch_.decode(steps); }

  static constexpr int kMostSteps = 64;

 private:
  int prompt_;
  Stopwatch stopwatch_;
};

}  // namespace

StepTuner::StepTuner(const cpu::Program& program, const EngineOptions& options)
    : program_(program),
      options_(options),
      most_(cpu::within_memory({.chunk = kLargestChunk}, program.graph(), options)),
      results_(cpu::tuning_identity(program.cache().compiler(), thread_count(options.threads))),
      sample_(sample_layers(program.graph(), std::max(8 * topology().l3_bytes, 256 * kMiB), room(options))) {}

bool StepTuner::run(Tuner& kernels, Tuner::Mode mode, std::chrono::duration<double> budget,
                    const Tuner::Progress& progress) {
  constexpr double kKernelsFraction = 0.8;  // the rest is for the test
  const auto now = std::chrono::steady_clock::now;
  const auto deadline = now() + std::chrono::duration_cast<std::chrono::milliseconds>(budget);
  // The step's settings come first, since they decide which kernels there are.
  const bool settled = search(now() + (deadline - now()) / 4, progress);
  if (outdated()) return false;
  const bool finished = kernels.run(mode, kKernelsFraction * (deadline - now()), progress);
  progress("whole steps");
  accept_kernels(finished);
  return finished && (settled || (search(deadline, progress) && !outdated()));
}

// Where weights lie in memory makes a few percent of difference, so a win must be repeated with both loaded anew.
PerWorkload<double> StepTuner::compare(const cpu::Choice& challenger, std::span<const Workload> workloads, int prompt) {
  const cpu::Choice incumbent{usable_step()};
  PerWorkload<double> ratios = time_pair({incumbent, challenger}, workloads, prompt);
  if (!wins(ratios)) return ratios;
  const PerWorkload<double> inverses = time_pair({challenger, incumbent}, workloads, prompt);
  std::ranges::transform(ratios, inverses, ratios.begin(), [](double a, double b) { return std::max(a, 1 / b); });
  return ratios;
}

PerWorkload<double> StepTuner::time_pair(const std::array<cpu::Choice, 2>& pair, std::span<const Workload> workloads,
                                         int prompt) {
  PerWorkload<double> ratios;
  ratios.fill(1);
  if (workloads.empty() || weight_bytes(sample_) > room(options_)) return ratios;
  const std::span tier(&program_.cache().compiler().tier(), 1);
  const EngineOptions options{.threads = options_.threads, .cache = options_.cache, .tuning = Tuning::stored};
  const std::array runners{cpu::load_runner(sample_, options, tier, pair[0]),
                           cpu::load_runner(sample_, options, tier, pair[1])};
  // An expert gets few of a prompt's tokens, so it takes a longer one to fill its tiles.
  if (prompt == 0) prompt = expert_bytes(sample_) > 0 ? 512 : 128;
  for (const Workload workload : workloads) {
    const int tokens = is_deep(workload) ? 128 : prompt;
    std::array laps{Lap(*runners[0], workload, tokens), Lap(*runners[1], workload, tokens)};
    laps[0].run(1);  // touches the memory
    const int steps = std::clamp(static_cast<int>(kSampleSeconds / laps[1].run(1)), 1, Lap::kMostSteps);
    ratios[workload] = race(laps.size(), [&](size_t i) { return laps[i].run(steps); })[1].ratio;
  }
  return ratios;
}

bool StepTuner::outdated() const {
  const StepSettings step = usable_step();
  return step.fuse != program_.step().fuse || step.expand != program_.step().expand;
}

StepSettings StepTuner::limited(StepSettings step) const {
  step.expand = std::min(step.expand, most_.expand);
  step.chunk = std::min(step.chunk, most_.chunk);
  return step;
}

// The kernels whose best settings have yet to be accepted, with those for the workloads that are `chosen`. A layout
// serves all workloads, so it needs them all.
std::map<std::string, Configuration> StepTuner::pending(const PerWorkload<bool>& chosen) const {
  std::map<std::string, Configuration> kernels;
  for (const KernelUse& use : program_.uses()) {
    const TuningResult result = results_.read(*use.kernel);
    Configuration configuration = result.accepted;
    for (const Workload w : use.kernel->workloads()) {
      if (chosen[w] && result.best[w][Knob::panels] == configuration[w][Knob::panels])
        configuration[w] = result.best[w];
    }
    if (std::ranges::all_of(chosen, std::identity())) configuration = result.best;
    if (configuration != result.accepted) kernels[use.kernel->name()] = configuration;
  }
  return kernels;
}

// All are tested together. If some workload loses, those that won are tested again without it.
void StepTuner::accept_kernels(bool finished) {
  PerWorkload<bool> chosen;
  chosen.fill(true);
  std::map<std::string, Configuration> kernels;
  bool won = false;
  for (int attempt = 0; attempt < 2 && !won; ++attempt) {
    kernels = pending(chosen);
    std::set<Workload> changed;
    for (const KernelUse& use : program_.uses()) {
      const auto challenger = kernels.find(use.kernel->name());
      if (challenger == kernels.end()) continue;
      const Configuration accepted = results_.read(*use.kernel).accepted;
      for (const Workload w : use.kernel->workloads()) {
        if (challenger->second[w] != accepted[w]) changed.insert(w);
      }
    }
    const PerWorkload<double> ratios = compare({usable_step(), kernels}, std::vector(changed.begin(), changed.end()));
    won = wins(ratios);
    std::ranges::transform(ratios, chosen.begin(), [](double ratio) { return ratio < 1; });
  }

  for (const KernelUse& use : program_.uses()) {
    const TuningResult stored = results_.read(*use.kernel);
    TuningResult result = stored;
    if (won && kernels.contains(use.kernel->name())) result.accepted = kernels.at(use.kernel->name());
    if (finished) result.best = result.accepted;
    if (result.accepted != stored.accepted || result.best != stored.best) results_.write(*use.kernel, result);
  }
}

std::vector<StepTuner::Move> StepTuner::moves() const {
  using enum Workload;
  std::vector<Move> moves;
  const int all = thread_count(options_.threads);
  // Decode may fill the memory's bandwidth with fewer threads; slow cores may hold up prefill.
  for (const int threads : std::set{all * 3 / 4, all / 2}) {
    if (threads == 0) continue;
    moves.push_back({"threads for decode", &StepSettings::decode_threads, threads, {one, few, one_deep}});
    if (all > 2) moves.push_back({"threads for prefill", &StepSettings::prefill_threads, threads, {chunk}});
  }
  moves.push_back({"fusion", &StepSettings::fuse, 0, {one, few, chunk}});
  const auto has_grid = [](const Matrix* matrix) { return type_info(matrix->type).scheme.grid.width > 0; };
  if (std::ranges::any_of(sample_.matrices(), has_grid))
    moves.push_back({"packing", &StepSettings::expand, 0, {one, few, chunk}});
  // Dense matmuls take a chunk in blocks of their own size, so only experts gain by another.
  if (expert_bytes(sample_) > 0) {
    for (const int tokens : {kLargestChunk, 512})
      moves.push_back({"chunk size", &StepSettings::chunk, tokens, {chunk}});
  }
  return moves;
}

bool StepTuner::search(std::chrono::steady_clock::time_point deadline, const Tuner::Progress& progress) {
  const std::vector<Move> all = moves();
  StepResult result = results_.read(program_.graph());
  while (result.moves < std::ssize(all) && std::chrono::steady_clock::now() < deadline) {
    const Move& move = all[result.moves++];
    progress(move.name);
    const StepSettings incumbent = usable_step();
    StepSettings settings = incumbent;
    settings.*move.setting = move.value;
    settings = limited(settings);
    // If a larger chunk has won, a smaller one will not.
    if (move.setting == &StepSettings::chunk && incumbent.chunk != StepSettings().chunk) settings = incumbent;
    const int prompt = settings.chunk != incumbent.chunk ? std::max(settings.chunk, incumbent.chunk) : 0;
    if (settings != incumbent && wins(compare({settings}, move.workloads, prompt)))
      result.best.*move.setting = move.value;
    results_.write(program_.graph(), result);
  }
  return result.moves >= std::ssize(all);
}

}  // namespace hone::place
