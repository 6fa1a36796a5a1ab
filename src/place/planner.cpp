#include "place/planner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "base/memory.h"
#include "base/numbers.h"
#include "graph/runner.h"

namespace hone::place {
namespace {

constexpr size_t kSlots = 6;    // a live recurrent state, and the snapshots that a lone agent keeps
constexpr size_t kWindows = 3;  // a live one, a step ahead of it, and the turn before
constexpr int kShortestContext = 512;

// Assumptions: the shares of its limits that a device reaches, and what waiting costs.
constexpr double kShareOfReadRate = 0.8;
constexpr double kShareOfMultiplyRate = 0.35;
constexpr double kSecondsASegment = 15e-6;
constexpr double kSecondsAHandover = 60e-6;
constexpr double kPromptTokensAReplyToken = 8;

// What the CPU may be given.
enum class Spill { nothing, experts, layers };

double turn_seconds(const Stage& stage) {
  return stage.decode_seconds + kPromptTokensAReplyToken * stage.prefill_seconds;
}

template <class Figure>
double total(const Placement& placement, Figure figure) {
  return std::transform_reduce(placement.stages.begin(), placement.stages.end(), 0.0, std::plus(),
                               [&](const Stage& stage) { return static_cast<double>(std::invoke(figure, stage)); });
}

// Finds the best way to give each device, slowest first, a run of segments.
class Search {
 public:
  Search(const Demand& demand, const Hardware& hardware, int context, Spill spill)
      : demand_(demand), hardware_(hardware), context_(context), spill_(spill) {}

  [[nodiscard]] std::optional<Placement> best() const {
    std::vector<std::optional<Partial>> reached(demand_.segments.size() + 1);  // by the segments placed
    reached[0].emplace();
    if (spill_ == Spill::layers) reached = extend(reached, std::nullopt);
    std::vector<size_t> order(hardware_.gpus.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t gpu) { return hardware_.gpus[gpu].limits.bytes; });
    for (const size_t gpu : order) reached = extend(reached, gpu);
    return reached.back() ? checked(reached.back()->stages) : std::nullopt;
  }

  [[nodiscard]] std::optional<Placement> cpu_alone() const {
    return checked({*stage(std::nullopt, 0, demand_.segments.size())});
  }

 private:
  struct Partial {
    double badness = 0;
    std::vector<Stage> stages;
  };
  using Reached = std::vector<std::optional<Partial>>;

  [[nodiscard]] Reached extend(const Reached& before, std::optional<size_t> gpu) const {
    Reached after = gpu && hardware_.gpus[*gpu].required ? Reached(before.size()) : before;
    for (size_t first = 0; first < before.size(); ++first) {
      for (size_t last = first + 1; before[first] && last < before.size(); ++last) {
        const std::optional<Stage> next = stage(gpu, first, last);
        if (!next) break;
        const double sum = before[first]->badness + badness(*next);
        if (after[last] && after[last]->badness <= sum) continue;
        after[last] = {sum, before[first]->stages};
        after[last]->stages.push_back(*next);
      }
    }
    return after;
  }

  // Devices that were asked for get all that they can hold, however slow they are.
  [[nodiscard]] double badness(const Stage& stage) const {
    const size_t on_host = stage.gpu ? stage.host_expert_bytes : 2 * stage.weight_bytes;
    return turn_seconds(stage) + (hardware_.automatic ? 0 : static_cast<double>(on_host));
  }

  [[nodiscard]] std::optional<Stage> stage(std::optional<size_t> gpu, size_t first, size_t last) const {
    Stage stage{gpu, first, last, last};
    for (const Segment& segment : std::span(demand_.segments).subspan(first, last - first)) {
      stage.weight_bytes += segment.dense_bytes + segment.expert_bytes;
      stage.state_bytes += state_bytes(segment.page_bytes, segment.recurrent_bytes, segment.window_bytes, context_);
    }
    while (gpu && held_bytes(stage) > hardware_.gpus[*gpu].bytes) {
      if (spill_ == Spill::nothing || stage.host_experts_from == first) return std::nullopt;
      const size_t bytes = demand_.segments[--stage.host_experts_from].expert_bytes;
      stage.weight_bytes -= bytes;
      stage.host_expert_bytes += bytes;
    }
    time(stage);
    return stage;
  }

  void time(Stage& stage) const {
    const auto add = [&](const Cost& cost, size_t bytes, const Limits& limits) {
      const double read_rate = kShareOfReadRate * limits.bytes;
      stage.decode_seconds += cost.bytes / read_rate;
      stage.prefill_seconds +=
          std::max(static_cast<double>(bytes) / demand_.step_tokens / read_rate,
                   limits.least_seconds({0, cost.integer_macs, cost.float_macs}) / kShareOfMultiplyRate);
    };
    const Limits& limits = stage.gpu ? hardware_.gpus[*stage.gpu].limits : *hardware_.cpu;
    if (stage.first > 0) stage.decode_seconds += kSecondsAHandover;
    for (size_t index = stage.first; index < stage.last; ++index) {
      const Segment& segment = demand_.segments[index];
      const bool away = index >= stage.host_experts_from && segment.expert_bytes > 0;
      add(segment.dense, segment.dense_bytes, limits);
      add(segment.experts, segment.expert_bytes, away ? *hardware_.cpu : limits);
      stage.decode_seconds += kSecondsASegment + (away ? kSecondsAHandover : 0);
    }
  }

  [[nodiscard]] size_t held_bytes(const Stage& stage) const {
    return stage.weight_bytes + stage.state_bytes + demand_.scratch_bytes;
  }

  [[nodiscard]] std::optional<Placement> checked(std::vector<Stage> stages) const {
    size_t on_host = 0;
    for (const Stage& stage : stages) {
      const Gpu* gpu = stage.gpu ? &hardware_.gpus[*stage.gpu] : nullptr;
      const size_t apart = gpu == nullptr ? 0 : gpu->unified ? gpu->dedicated : SIZE_MAX;
      on_host += stage.host_expert_bytes + held_bytes(stage) - std::min(held_bytes(stage), apart);
    }
    if (on_host > hardware_.host_bytes) return std::nullopt;
    return Placement{std::move(stages), context_};
  }

  const Demand& demand_;
  const Hardware& hardware_;
  int context_;
  Spill spill_;
};

// Cards that were each asked for are filled about alike, which leaves the most room for state.
std::optional<Placement> spread(const Demand& demand, const Hardware& hardware) {
  if (std::ranges::count_if(hardware.gpus, &Gpu::required) < 2) return std::nullopt;
  Hardware smaller = hardware;
  for (int step = 160; step > 0; --step) {
    for (size_t gpu = 0; gpu < hardware.gpus.size(); ++gpu) {
      const size_t scratch = std::min(demand.scratch_bytes, hardware.gpus[gpu].bytes);
      const auto rest = static_cast<double>(hardware.gpus[gpu].bytes - scratch);
      smaller.gpus[gpu].bytes = scratch + static_cast<size_t>(rest * std::pow(0.9, step));
    }
    if (auto placement = Search(demand, smaller, demand.context, Spill::nothing).best()) return placement;
  }
  return std::nullopt;
}

std::optional<Placement> plan_for(const Demand& demand, const Hardware& hardware, int context) {
  if (!hardware.cpu) return Search(demand, hardware, context, Spill::nothing).best();
  std::optional<Placement> placement = Search(demand, hardware, context, Spill::experts).best();
  const Search last_resort(demand, hardware, context, Spill::layers);
  if (!placement && context <= demand.least_context) placement = last_resort.best();
  if (!placement || !hardware.automatic) return placement;
  const std::optional<Placement> alone = last_resort.cpu_alone();
  return alone && total(*alone, turn_seconds) < total(*placement, turn_seconds) ? alone : placement;
}

}  // namespace

double Placement::decode_per_s() const { return 1 / total(*this, &Stage::decode_seconds); }
double Placement::prefill_per_s() const { return 1 / total(*this, &Stage::prefill_seconds); }

size_t state_bytes(size_t page_bytes, size_t recurrent_bytes, size_t window_bytes, int context) {
  return page_bytes * (ceil_div<size_t>(context, kPageTokens) + 1) + recurrent_bytes * kSlots + window_bytes * kWindows;
}

std::optional<Placement> plan(const Demand& demand, const Hardware& hardware) {
  if (auto placement = spread(demand, hardware)) return placement;
  for (int context = demand.context;;) {
    if (auto placement = plan_for(demand, hardware, context)) return placement;
    if (context <= kShortestContext) return std::nullopt;
    context = std::max(context / 2, context > demand.least_context ? demand.least_context : 0);
  }
}

Placement plan_for_now(Demand demand, const Hardware& hardware, const Placement& full, int tokens) {
  const auto on_cpu = [](const Stage& stage) { return stage.gpu ? stage.host_expert_bytes : stage.weight_bytes; };
  if (tokens >= full.context) return full;
  demand.context = demand.least_context = tokens;
  const std::optional<Placement> lean = plan(demand, hardware);
  return lean && total(*lean, on_cpu) < total(full, on_cpu) ? *lean : full;
}

std::string describe(const Placement& placement, const Demand& demand, const Hardware& hardware) {
  std::vector<std::string> parts;
  for (const Stage& stage : placement.stages) {
    parts.push_back(fmt::format("{} on {}", format_bytes(stage.weight_bytes),
                                stage.gpu ? hardware.gpus[*stage.gpu].name : "the CPU"));
  }
  size_t layers = 0;
  for (const Stage& stage : placement.stages) {
    for (size_t i = stage.host_experts_from; i < stage.last; ++i) layers += demand.segments[i].expert_bytes > 0 ? 1 : 0;
  }
  if (const auto bytes = static_cast<size_t>(total(placement, &Stage::host_expert_bytes)); bytes > 0) {
    parts.push_back(
        fmt::format("{} of experts ({} layer{}) on the CPU", format_bytes(bytes), layers, layers == 1 ? "" : "s"));
  }
  return fmt::format("{}, with room for {} tokens; expect about {:.0f} tokens/s, and {:.0f} in a prompt",
                     fmt::join(parts, ", "), placement.context, placement.decode_per_s(), placement.prefill_per_s());
}

}  // namespace hone::place
