#include "doctor/steps/backend.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/load.h"
#include "backend/cpu/testbed.h"
#include "backend/gpu/testbed.h"
#include "base/fail.h"
#include "base/topology.h"
#include "graph/budget.h"
#include "models/model.h"
#include "place/load.h"
#include "place/runner.h"
#include "place/step_tuner.h"
#include "plan/cost.h"
#include "tune/stopwatch.h"

namespace hone::doctor {
namespace {

constexpr int kFewestExperts = 16;

std::shared_ptr<gpu::Device> open_gpu(const Job& job) {
  gpu::Features allowed;
  for (const auto& [feature, name] : gpu::kFeatures)
    allowed.*feature = job.without != name && job.without != kEveryFeature;
  const DeviceChoice::Gpu wanted = parse_devices(job.device).gpus.at(0);
  const auto devices = place::open_api(wanted.api, allowed);
  if (*wanted.index >= std::ssize(devices)) fail("its driver no longer lists it");
  return devices[*wanted.index];
}

// A worker keeps to the best tier, so that a fault in it is a row of the report.
std::span<const Tier> best_tier() { return std::span(usable_tiers()).first(1); }

}  // namespace

size_t host_room() {
  const SystemMemory memory = system_memory();
  return std::min(spare_memory(memory), memory.available / 4 * 3);
}

Graph benchmark_graph(const ModelSize& size) { return build_model(benchmark_model(size)).graph; }

Json figures_of(const ModelSize& size, const Graph& graph) {
  if (size.miniature) return {{"miniature", true}, {"weight_bytes", weight_bytes(graph)}};
  return {{"layers", size.layers}, {"experts", size.experts}, {"weight_bytes", weight_bytes(graph)}};
}

Backend::Backend(const Job& job) : gpu_(job.device == "cpu" ? nullptr : open_gpu(job)), most_bytes_(job.most_bytes) {}

// A small card gets shorter steps, whose scratch memory is less.
int Backend::prompt_tokens() const {
  if (!gpu_) return 512;
  if (software()) return 64;
  return std::min(gpu_->properties().memory, most_bytes_) < 6 * kGiB ? 512 : gpu::Options().step_tokens;
}

Limits Backend::limits(int threads) const {
  if (gpu_) return gpu::measure_limits(*gpu_);
  const size_t needed = cpu::Workbench::cold_bytes();
  if (host_room() < needed) throw Skipped(fmt::format("it needs {} of memory to spare", format_bytes(needed)));
  return place::measure_cpu(threads);
}

// A card keeps some for the desktop and its driver. Unified memory leaves the system what the CPU's steps leave it.
size_t Backend::room() const {
  if (!gpu_) return host_room();
  const size_t free = gpu_->free_bytes();
  const size_t room = std::min(most_bytes_, free - std::min(free / 2, std::max(free / 32, 512 * kMiB)));
  return gpu_->properties().unified ? std::min(room, gpu_->properties().dedicated + host_room()) : room;
}

// With the KV cache and recurrent state of a deep sequence. On a GPU there is room for two, since a testbed takes only
// half of what is left.
size_t Backend::bytes_for(const Graph& graph) const {
  if (!gpu_) return weight_bytes(graph) / 16 * 17 + 384 * kMiB;
  const gpu::Needs needs = gpu::needs(graph, gpu_->properties(), gpu_options(Tuning::off));
  const size_t state =
      needs.layout.recurrent_bytes + needs.layout.page_bytes * ((deep() + prompt_tokens()) / kPageTokens + 1);
  return std::reduce(needs.weights.begin(), needs.weights.end()) + needs.scratch + 2 * state;
}

ModelSize Backend::fit(int layers) const {
  if (software()) return {.miniature = true};
  const size_t free = room();
  for (ModelSize size{.layers = layers};;) {
    const size_t needed = bytes_for(benchmark_graph(size));
    if (needed <= free) return size;
    if (size.experts == kFewestExperts) {
      throw Skipped(fmt::format("the smallest model needs {}, and only {} can be spared", format_bytes(needed),
                                format_bytes(free)));
    }
    size.layers > ModelSize::kPeriod ? size.layers -= ModelSize::kPeriod : size.experts /= 2;
  }
}

// A rough estimate is enough, since a job may take twice its time.
ModelSize Backend::fit(const Job& job, const Effort& effort) const {
  constexpr double kPackedBytes = 300e6;  // a second, by one thread; more than 8 wait for memory or the bus
  constexpr double kFractionOfLimit = 0.3;
  constexpr double kFractionOfTime = 0.6;  // the rest is for compiling and checking
  if (software() || job.retry) return fit();

  const Graph period = benchmark_graph({});
  const double load = static_cast<double>(weight_bytes(period)) / kPackedBytes / std::min(topology().cores, 8);
  Cost token = token_cost(period, {}, effort.depth);
  token.bytes = static_cast<double>(weight_bytes(period)) / prompt_tokens();
  const double prompt = prompt_tokens() * limits().least_seconds(token) / kFractionOfLimit;
  const double periods = kFractionOfTime * job.seconds / (effort.loads * load + effort.prompts * prompt);
  constexpr int kMostPeriods = ModelSize::kLayers / ModelSize::kPeriod;
  return fit(ModelSize::kPeriod * static_cast<int>(std::clamp<double>(periods, 1, kMostPeriods)));
}

gpu::Options Backend::gpu_options(Tuning tuning) const {
  return {.tuning = tuning, .threads = thread_count(0), .step_tokens = prompt_tokens()};
}

std::unique_ptr<Runner> Backend::load(const Graph& graph, Tuning tuning, int threads) const {
  if (gpu_) return gpu::load_runner(gpu_, graph, gpu_options(tuning));
  return cpu::load_runner(graph, {.threads = threads, .tuning = tuning}, best_tier());
}

std::unique_ptr<Testbed> Backend::testbed(const Graph& graph, int depth) {
  if (gpu_) return std::make_unique<gpu::ProgramTestbed>(gpu_, graph, gpu_options(Tuning::off), depth);
  ThreadPool& pool = shared_pool(0);
  const cpu::Program& program = cpu_program_.emplace(graph, EngineOptions{.tuning = Tuning::off}, pool, best_tier());
  return std::make_unique<cpu::TrialTestbed>(program.cache(), pool.threads(), program.uses(), "");
}

bool Backend::search(Tuner& tuner, std::chrono::duration<double> budget, const Tuner::Progress& progress) const {
  if (!cpu_program_) return tuner.run(Tuner::Mode::search, budget, progress);
  return place::StepTuner(*cpu_program_, {}).run(tuner, Tuner::Mode::search, budget, progress);
}

}  // namespace hone::doctor
