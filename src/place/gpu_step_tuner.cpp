#include "place/gpu_step_tuner.h"

#include <deque>

#include "backend/gpu/chains.h"
#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/modules.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/numbers.h"
#include "graph/budget.h"
#include "place/cut.h"
#include "tune/race.h"
#include "tune/stopwatch.h"

namespace hone::place {
namespace {

struct GpuMove {
  std::string_view name;
  int GpuStepSettings::* setting;
  int value;
  bool prompts;  // it changes those, or else decoding
};

std::vector<GpuMove> gpu_moves(const gpu::Properties& device) {
  std::vector<GpuMove> moves{{"fuse", &GpuStepSettings::fuse, 0, false}};
  if (device.api == gpu::Api::cuda && device.tile > 0)
    moves.push_back({"bits", &GpuStepSettings::bits, gpu::GemmKernel::default_bits(device) == 8 ? 16 : 8, true});
  for (const int links : {1, 4, 8}) {
    if (device.features.chains && links != gpu::default_links(device))
      moves.push_back({"chain", &GpuStepSettings::chain, links, false});
  }
  return moves;
}

// Decoding is timed for one sequence and for a few. The challenger must be faster for one, and slower for neither.
bool wins(const GpuStage& sample, const std::array<GpuStepSettings, 2>& pair, bool prompts) {
  const bool software = sample.card.properties().software;
  const int tokens = !prompts ? (software ? 1 : 8) : software ? 32 : sample.options.step_tokens;
  std::vector<std::unique_ptr<Runner>> runners;
  for (const GpuStepSettings& step : pair) {
    gpu::Options options = sample.options;
    options.step = step;
    runners.push_back(gpu::load_runner(sample.card.device, sample.graph, options));
  }
  bool faster = false;
  for (const int sequences : prompts ? std::vector{1} : std::vector{1, 4}) {
    std::deque<Stopwatch> stopwatches;
    for (const auto& runner : runners) stopwatches.emplace_back(*runner, 0, tokens, sequences);
    const auto time = [&](size_t i) {
      return prompts ? stopwatches[i].prefill(tokens) : stopwatches[i].decode(tokens);
    };
    for (const size_t i : {0, 0, 1, 1}) time(i);  // the second run records the steps
    const double ratio = race(2, time)[1].ratio;
    if (ratio > 1) return false;
    faster |= ratio < 1;
  }
  return faster;
}

}  // namespace

GpuStage sample_stage(const GpuStage& stage, int copies) {
  constexpr size_t kWantedBytes = 512 * kMiB;  // several times a card's cache
  GpuStage sample{stage.card, {}, stage.options};
  sample.options.host_nodes.clear();
  sample.options.step = best_gpu_step(stage.card, stage.graph);
  const size_t room = spare_device_memory(stage.card.device->free_bytes(), true) / copies;
  const size_t scratch = gpu::needs(stage.graph, stage.card.properties(), stage.options).scratch;
  sample.graph = sample_layers(stage.graph, kWantedBytes, left_of(room, scratch) / 8 * 7);

  // The kernels of cached experts differ. These are all on the device, so the CPU hides no kernel's time.
  gpu::CachedExperts& cached = sample.options.cached;
  if (std::exchange(cached.layers, {}).empty()) return sample;
  for (Value value = 0; value < sample.graph.size(); ++value) {
    if (sample.graph[value].is<op::Moe>()) cached.layers.push_back(value);
  }
  cached.slots = cached.experts;
  cached.upload_slots = 0;
  return sample;
}

bool tune_gpu_steps(const GpuStage& stage, const Graph& whole, std::chrono::steady_clock::time_point deadline,
                    const Tuner::Progress& progress) {
  const TuningResults results(gpu::kernels_identity(stage.card.properties()));
  const std::vector<GpuMove> moves = gpu_moves(stage.card.properties());
  // A stage that takes rows, or gives them, is no model by itself.
  if (whole.input_width() > 0 || whole.nodes().back().is<op::KeepOutputs>()) return true;
  GpuStepResult result = results.read_gpu(whole);
  while (result.moves < std::ssize(moves)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    const GpuMove& move = moves[result.moves++];
    progress(fmt::format("whole steps with {}={}", move.name, move.value));
    GpuStepSettings challenger = result.best;
    challenger.*move.setting = move.value;
    try {
      if (wins(sample_stage(stage, 2), {result.best, challenger}, move.prompts)) result.best = challenger;
    } catch (const gpu::KernelFault& fault) {
      logger().warn("{}={} is not used: {}", move.name, move.value, fault.what());
    } catch (const gpu::OutOfMemory&) {
      return true;  // it can be tried when the card has room for two samples
    }
    results.write(whole, result);
  }
  return true;
}

GpuStepSettings best_gpu_step(const Card& card, const Graph& whole) {
  return TuningResults(gpu::kernels_identity(card.properties())).read_gpu(whole).best;
}

}  // namespace hone::place
