// The steps that time the benchmark model and its kernels.

#include "tune/stopwatch.h"

#include <algorithm>

#include "backend/gpu/testbed.h"
#include "base/fail.h"
#include "base/log.h"
#include "doctor/steps/steps.h"
#include "plan/cost.h"
#include "tune/race.h"
#include "tune/tuner.h"

namespace hone::doctor {
namespace {

Json speed_figures(const Speed& speed) {
  return {{"prefill_per_s", speed.prefill}, {"decode_per_s", speed.decode}, {"rounds", speed.rounds}};
}

// The medians of as many rounds as fit in the time: at least one, and at most five. A software device gets one.
Speed time_rounds(const Backend& backend, Runner& runner, int depth, double seconds) {
  constexpr int kMostRounds = 5;
  const Deadline deadline(backend.software() ? 0 : seconds);
  const int reply = backend.software() ? 4 : backend.gpu() ? 64 : 32;
  Stopwatch stopwatch(runner, depth, backend.prompt_tokens());
  stopwatch.decode(2);  // a GPU records a step when it comes again
  for (int round = 0; round < kMostRounds; ++round) {
    if (const double took = stopwatch.round(backend.prompt_tokens(), reply); took >= deadline.left()) break;
  }
  return stopwatch.speed();
}

struct LoadedModel {
  LoadedModel(const Backend& backend, const ModelSize& size, int threads = 0)
      : size(size), graph(benchmark_graph(size)), limits(backend.limits(threads)) {
    load_seconds = seconds_of([&] { runner = backend.load(graph, Tuning::off, threads); });
  }

  ModelSize size;
  Graph graph;
  Limits limits;
  std::unique_ptr<Runner> runner;
  double load_seconds = 0;
};

Outcome measure_speed(const Backend& backend, const LoadedModel& model, int depth, double seconds) {
  const Speed speed = time_rounds(backend, *model.runner, depth, seconds);
  const Cost cost = token_cost(model.graph, model.runner->state_layout(), depth);
  const double prefill_fraction = speed.prefill * model.limits.least_seconds({0, cost.integer_macs, cost.float_macs});
  const double decode_fraction = speed.decode * cost.bytes / model.limits.bytes;
  Outcome outcome{
      Result::ok,
      fmt::format("at depth {}, prefill {:.1f} and decode {:.1f} tokens/s, {:.0f}% and {:.0f}% of the limit; {}", depth,
                  speed.prefill, speed.decode, 100 * prefill_fraction, 100 * decode_fraction, model.size.describe()),
      figures_of(model.size, model.graph)};
  outcome.figures.update(speed_figures(speed));
  outcome.figures.update({{"depth", depth},
                          {"prompt_tokens", backend.prompt_tokens()},
                          {"prefill_share_of_limit", prefill_fraction},
                          {"decode_share_of_limit", decode_fraction},
                          {"bytes_per_token", cost.bytes},
                          {"limit_gb_per_s", model.limits.bytes / 1e9},
                          {"load_s", model.load_seconds}});
  return outcome;
}

// With its default settings.
KernelReport time_kernel(Testbed& testbed, const KernelUse& use, Workload workload) {
  const Settings settings = use.kernel->defaults(workload);
  const Testbed::Timer timer = testbed.timers(*use.kernel, workload, {&settings, 1})[0];
  if (!timer) fail("the kernel \"{}\" fails its check", use.kernel->name());
  timer();  // touches its memory
  const double seconds = median({timer(), timer(), timer()});
  const double least = testbed.least_seconds(*use.kernel, workload);
  return {use.kernel->name(), workload, calls_in(use, workload), settings, seconds, seconds, least};
}

// Only attention depends on the depth, so the deep part leaves the other kernels out. The CPU has workloads of their
// own for that; a GPU's testbed is moved there.
class KernelTimer {
 public:
  explicit KernelTimer(const Context& context)
      : size_(context.backend.gpu() ? context.backend.fit(context.job, {.prompts = 40, .depth = 16384}) : ModelSize()),
        graph_(benchmark_graph(size_)),
        testbed_(context.backend.testbed(graph_, context.backend.deep())),
        on_gpu_(dynamic_cast<gpu::ProgramTestbed*>(testbed_.get())),
        depth_(on_gpu_ != nullptr ? on_gpu_->depth() : 0) {}

  Outcome measure(bool deep) {
    Json kernels = Json::array();
    for (const KernelUse& use : testbed_->uses()) {
      for (const Workload workload : use.kernel->workloads()) {
        if (calls_in(use, workload) == 0 || !select(*use.kernel, workload, deep)) continue;
        logger().info("timing {}", use.kernel->name());
        kernels.emplace_back(time_kernel(*testbed_, use, workload).figures()).erase("tuned_us");
      }
    }
    Outcome outcome;
    if (on_gpu_ != nullptr) {
      outcome = {Result::ok,
                 fmt::format("{} timed at depth {}; {}", kernels.size(), on_gpu_->depth(), size_.describe()),
                 figures_of(size_, graph_)};
      outcome.figures["depth"] = on_gpu_->depth();
    } else {
      outcome.detail = fmt::format("{} timed in short trials, which are scaled to chunks of 512 tokens at depth {}",
                                   kernels.size(), deep ? 32768 : 1024);
    }
    outcome.figures["kernels"] = std::move(kernels);
    return outcome;
  }

 private:
  // Whether the kernel belongs to that part. It leaves the testbed at the part's depth.
  bool select(const Tunable& kernel, Workload workload, bool deep) {
    if (on_gpu_ == nullptr) return is_deep(workload) == deep;
    on_gpu_->set_depth(0);
    if (!deep) return true;
    const double shallow = testbed_->least_seconds(kernel, workload);
    on_gpu_->set_depth(depth_);
    return testbed_->least_seconds(kernel, workload) != shallow;
  }

  ModelSize size_;
  Graph graph_;
  std::unique_ptr<Testbed> testbed_;
  gpu::ProgramTestbed* on_gpu_;
  int depth_;
};

}  // namespace

PartRunner prepare_speed(const Context& context) {
  const Backend& backend = context.backend;
  const auto model = std::make_shared<LoadedModel>(backend, backend.fit(context.job, {.prompts = 4, .depth = 32768}));
  return [&backend, model, seconds = context.deadline.left() / 2](const std::string& part) {
    return measure_speed(backend, *model, part == "deep" ? backend.deep() : 0, seconds);
  };
}

PartRunner prepare_kernels(const Context& context) {
  return [timer = std::make_shared<KernelTimer>(context)](const std::string& part) {
    return timer->measure(part == "deep");
  };
}

Outcome measure_threads(const Context& context, int threads) {
  const LoadedModel model(context.backend, context.backend.fit(), threads);
  Outcome outcome = measure_speed(context.backend, model, 0, 3);
  outcome.figures["threads"] = threads;
  return outcome;
}

Outcome measure_tuning(const Context& context) {
  constexpr int kDepth = 32768;  // as `hone tune` searches
  Backend& backend = context.backend;
  const Effort effort = backend.gpu() ? Effort{3, 150, kDepth} : Effort{6, 20, 0};
  const ModelSize size = backend.fit(context.job, effort);
  const Graph graph = benchmark_graph(size);
  const auto speed_with = [&](Tuning tuning) {
    return time_rounds(backend, *backend.load(graph, tuning), 0, context.job.seconds / 10);
  };

  const Speed before = speed_with(Tuning::off);
  Outcome outcome{.figures = figures_of(size, graph)};
  bool complete = false;
  double searched = 0;
  {
    Tuner tuner([&] { return backend.testbed(graph, kDepth); });
    // What follows the search takes about as long as what came before it. A software device need only show that it
    // runs.
    const double spare = std::max(context.deadline.left() - context.deadline.spent(), context.job.seconds / 4);
    const std::chrono::duration<double> budget(backend.software() ? 1 : spare);
    const auto note = [](const std::string& kernel) { logger().info("tuning {}", kernel); };
    searched = seconds_of([&] { complete = backend.search(tuner, budget, note); });
    for (const KernelReport& kernel : tuner.report()) outcome.figures["kernels"].push_back(kernel.figures());
  }
  const Speed after = speed_with(Tuning::stored);

  outcome.figures.update({{"complete", complete},
                          {"search_s", searched},
                          {"default", speed_figures(before)},
                          {"tuned", speed_figures(after)}});
  outcome.detail = fmt::format(
      "after {:.0f} s of search{}, prefill {:.1f} to {:.1f} and decode {:.1f} to {:.1f} tokens/s; {}", searched,
      complete ? " to its end" : "", before.prefill, after.prefill, before.decode, after.decode, size.describe());
  return outcome;
}

}  // namespace hone::doctor
