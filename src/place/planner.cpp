#include "place/planner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "base/memory.h"
#include "base/numbers.h"
#include "graph/budget.h"
#include "plan/cost.h"

namespace hone::place {
namespace {

constexpr double kPromptTokensAReplyToken = 8;
// A GPU holds whole layers of experts, and the host's cache holds the most used of each layer. So where the two draw on
// one budget, layers leave the GPU until the cache holds this fraction of its experts.
constexpr double kGoodCacheFraction = 0.25;

constexpr double kUploadFraction = 0.2;  // of a GPU's room for experts, at most, for a prompt's uploads

// What the CPU may be given.
enum class Spill { nothing, experts, layers };

// With its part of the prompt.
double reply_token_seconds(const Stage& stage) {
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
  Search(const Demand& demand, const Hardware& hardware, int context, Spill spill, bool may_stream = false)
      : demand_(demand), hardware_(hardware), context_(context), spill_(spill), may_stream_(may_stream) {}

  [[nodiscard]] std::optional<Placement> best() const {
    std::vector<std::optional<Partial>> reached(demand_.segments.size() + 1);  // by the segments placed
    reached[0].emplace();
    if (spill_ == Spill::layers) reached = extend(reached, std::nullopt);
    std::vector<size_t> order(hardware_.gpus.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t gpu) { return hardware_.gpus[gpu].limits.bytes; });
    for (const size_t gpu : order) reached = extend(reached, gpu);
    return reached.back() ? within_budgets(reached.back()->stages) : std::nullopt;
  }

  [[nodiscard]] Stage all_on_cpu() const { return *stage(std::nullopt, 0, demand_.segments.size()); }

  // Nothing if the stages overdraw main memory or the total, even with a cache in place of the host's experts.
  [[nodiscard]] std::optional<Placement> within_budgets(std::vector<Stage> stages) const {
    ExpertRoom room = expert_room(stages);
    if (room.fraction >= 1) {
      for (size_t index = 0; index < stages.size(); ++index) add_cache(stages, index);
      return Placement{std::move(stages), context_};
    }
    if (!may_stream_) return std::nullopt;
    for (size_t index = 0; index < stages.size(); ++index) {
      for (auto moved = stages; room.fraction < kGoodCacheFraction && spill_experts(moved[index]);) {
        const ExpertRoom after = expert_room(moved);
        if (after.fraction <= room.fraction) continue;
        stages = moved;
        room = after;
      }
    }
    const double slots = std::floor(std::min(room.fraction, 1.0) * demand_.experts);
    if (slots < kFewestExpertSlots || (room.crowded && context_ > kContextBeforeStreaming)) return std::nullopt;
    for (Stage& stage : stages) time(stage, 1 - slots / demand_.experts);
    return Placement{std::move(stages), context_, static_cast<int>(slots)};
  }

 private:
  struct Partial {
    double penalty = 0;
    std::vector<Stage> stages;
  };
  // What the tighter of main memory and the total has left for the host's experts.
  struct ExpertRoom {
    double fraction = 0;   // of their bytes; negative if all else does not fit
    bool crowded = false;  // state takes more than kStateFraction of what it divides with them
  };
  using Reached = std::vector<std::optional<Partial>>;

  [[nodiscard]] Reached extend(const Reached& before, std::optional<size_t> gpu) const {
    Reached after = gpu && hardware_.gpus[*gpu].required ? Reached(before.size()) : before;
    for (size_t first = 0; first < before.size(); ++first) {
      for (size_t last = first + 1; before[first] && last < before.size(); ++last) {
        const std::optional<Stage> next = stage(gpu, first, last);
        if (!next) break;
        const double sum = before[first]->penalty + penalty(*next);
        if (after[last] && after[last]->penalty <= sum) continue;
        after[last] = {sum, before[first]->stages};
        after[last]->stages.push_back(*next);
      }
    }
    return after;
  }

  // Devices that were asked for get all that they can hold, however slow they are.
  [[nodiscard]] double penalty(const Stage& stage) const {
    const size_t on_host = stage.gpu ? stage.host_expert_bytes : 2 * (stage.weight_bytes + stage.host_expert_bytes);
    return reply_token_seconds(stage) + (hardware_.automatic ? 0 : static_cast<double>(on_host));
  }

  [[nodiscard]] std::optional<Stage> stage(std::optional<size_t> gpu, size_t first, size_t last) const {
    Stage stage{gpu, first, last, last};
    for (const Segment& segment : std::span(demand_.segments).subspan(first, last - first)) {
      stage.weight_bytes += segment.dense_bytes + segment.expert_bytes;
      stage.state_bytes += conversation_bytes(segment.page_bytes, segment.snapshot_bytes, context_);
    }
    while (gpu ? held_bytes(stage) > hardware_.gpus[*gpu].bytes : stage.host_experts_from > first) {
      if (spill_ == Spill::nothing || !spill_experts(stage)) return std::nullopt;
    }
    time(stage, 0);
    return stage;
  }

  // Gives the host one more segment's experts. False if it has them all.
  bool spill_experts(Stage& stage) const {
    if (stage.host_experts_from == stage.first) return false;
    const size_t bytes = demand_.segments[--stage.host_experts_from].expert_bytes;
    stage.weight_bytes -= bytes;
    stage.host_expert_bytes += bytes;
    return true;
  }

  // A GPU does better with the favourites of many layers than with whole ones. But main memory must then hold those
  // layers too, and each costs a handover. So this finds how many are best.
  void add_cache(std::vector<Stage>& stages, size_t index) const {
    const Stage whole = stages[index];
    if (!whole.gpu || whole.host_expert_bytes == 0 || !demand_.cacheable) return;
    const Gpu& gpu = hardware_.gpus[*whole.gpu];
    if (gpu.unified && !gpu.software) return;
    std::vector<Stage> trial = stages;
    for (Stage spilt = whole;;) {
      const size_t taken = held_bytes(spilt) + demand_.cache_scratch_bytes;
      trial[index] = with_cache(spilt, left_of(gpu.bytes, taken));
      if (expert_room(trial).fraction < 1) return;
      const bool better =
          !stages[index].caches || reply_token_seconds(trial[index]) < reply_token_seconds(stages[index]);
      if (taken <= gpu.bytes && better) stages[index] = trial[index];
      if (!spill_experts(spilt)) return;
    }
  }

  [[nodiscard]] Stage with_cache(Stage stage, size_t room) const {
    size_t largest = 1;  // expert
    for (size_t index = stage.host_experts_from; index < stage.last; ++index)
      largest = std::max(largest, ceil_div<size_t>(demand_.segments[index].expert_bytes, demand_.experts));
    const auto slot_bytes = ceil_div<size_t>(stage.host_expert_bytes, demand_.experts);
    const size_t absent = left_of(demand_.experts, room / slot_bytes);
    stage.caches = true;
    stage.upload_slots = static_cast<int>(
        std::min(absent, static_cast<size_t>(kUploadFraction * static_cast<double>(room)) / (2 * largest)));
    const size_t upload_bytes = 2 * largest * stage.upload_slots;
    stage.cache_slots = static_cast<int>(std::min<size_t>((room - upload_bytes) / slot_bytes, demand_.experts));
    stage.cache_bytes = demand_.cache_scratch_bytes + upload_bytes + stage.cache_slots * slot_bytes;
    time(stage, 0);
    return stage;
  }

  // The GPU and the CPU work on a cached layer at once, and a prompt's uploads run beside both.
  void time_cached(Stage& stage, const Segment& segment) const {
    const Limits& gpu = hardware_.gpus[*stage.gpu].limits;
    const double absent = 1 - 1.0 * stage.cache_slots / demand_.experts;
    const double uploaded = std::min(absent, 1.0 * stage.upload_slots / demand_.experts);
    const double missed = missed_fraction(1 - absent);
    const double left = missed * (1 - share_of_bus(gpu.bus_bytes, *hardware_.cpu));
    stage.decode_seconds += kSecondsAHandover / 2 + std::max((1 - missed) * decode_seconds(segment.experts, gpu),
                                                             left * decode_seconds(segment.experts, *hardware_.cpu));
    const Cost cost{static_cast<double>(segment.expert_bytes) / demand_.step_tokens, segment.experts.integer_macs};
    const double bus = gpu.bus_bytes > 0 ? uploaded * cost.bytes / gpu.bus_bytes : 0;
    const double on_cpu = decode_seconds(cost, *hardware_.cpu);
    stage.prefill_seconds +=
        std::max(prefill_seconds(cost, gpu), std::min(absent * on_cpu, std::max(bus, (absent - uploaded) * on_cpu)));
  }

  // `on_disk` is a fraction of the host's experts.
  void time(Stage& stage, double on_disk) const {
    const auto add = [&](const Cost& cost, size_t weight_bytes, const Limits& limits, double missed) {
      const double step_bytes = static_cast<double>(weight_bytes) / demand_.step_tokens;
      stage.decode_seconds += decode_seconds(cost, limits) + missed * cost.bytes / kDiskBytesASecond;
      stage.prefill_seconds += std::max(prefill_seconds({step_bytes, cost.integer_macs, cost.float_macs}, limits),
                                        missed * step_bytes / kDiskBytesASecond);
    };
    const Limits& limits = stage.gpu ? hardware_.gpus[*stage.gpu].limits : *hardware_.cpu;
    stage.decode_seconds = stage.first > 0 ? kSecondsAHandover : 0;
    stage.prefill_seconds = 0;
    for (size_t index = stage.first; index < stage.last; ++index) {
      const Segment& segment = demand_.segments[index];
      const bool on_host = index >= stage.host_experts_from && segment.expert_bytes > 0;
      add(segment.dense, segment.dense_bytes, limits, 0);
      stage.decode_seconds += kSecondsALayer / 2;
      if (on_host && stage.caches) {
        time_cached(stage, segment);
        continue;
      }
      add(segment.experts, segment.expert_bytes, on_host ? *hardware_.cpu : limits, on_host ? on_disk : 0);
      stage.decode_seconds += on_host && stage.gpu ? kSecondsAHandover : 0;
    }
  }

  [[nodiscard]] size_t held_bytes(const Stage& stage) const {
    return stage.weight_bytes + stage.cache_bytes + stage.state_bytes + demand_.scratch_bytes;
  }

  [[nodiscard]] ExpertRoom expert_room(const std::vector<Stage>& stages) const {
    struct Budget {
      double left;
      double state = 0;
    };
    Budget host{static_cast<double>(hardware_.host_bytes)};
    Budget all{hardware_.total_bytes > 0 ? static_cast<double>(hardware_.total_bytes) : HUGE_VAL};
    size_t experts = 0;
    for (const Stage& stage : stages) {
      const auto draw = [&](Budget& budget, size_t bytes) {
        const bool uses_cpu = !stage.gpu || stage.host_expert_bytes > 0;
        budget.left -= static_cast<double>(bytes + (uses_cpu ? demand_.cpu_scratch_bytes : 0));
        budget.state += static_cast<double>(std::min(bytes, stage.state_bytes));
      };
      const Gpu* gpu = stage.gpu ? &hardware_.gpus[*stage.gpu] : nullptr;
      draw(host, left_of(held_bytes(stage), gpu == nullptr ? 0 : gpu->unified ? gpu->dedicated : SIZE_MAX));
      draw(all, held_bytes(stage));
      experts += stage.host_expert_bytes;
    }
    const auto [left, state] = host.left < all.left ? host : all;
    return {(left + 1) / static_cast<double>(experts + 1), state > kStateFraction * (left + state)};
  }

  const Demand& demand_;
  const Hardware& hardware_;
  int context_;
  Spill spill_;
  bool may_stream_;
};

// Cards that were each named are filled about equally, which leaves the most room for state.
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

std::optional<Placement> plan_for(const Demand& demand, const Hardware& hardware, int context, bool may_stream) {
  if (!hardware.cpu) return Search(demand, hardware, context, Spill::nothing).best();
  std::optional<Placement> placement = Search(demand, hardware, context, Spill::experts, may_stream).best();
  const Search last_resort(demand, hardware, context, Spill::layers, may_stream);
  if (!placement && context <= demand.least_context) placement = last_resort.best();
  if (!placement || !hardware.automatic) return placement;
  const std::optional<Placement> alone = last_resort.within_budgets({last_resort.all_on_cpu()});
  return alone && total(*alone, reply_token_seconds) < total(*placement, reply_token_seconds) ? alone : placement;
}

// Halves the context until the model fits, down to `shortest`.
std::optional<Placement> plan_down_to(int shortest, const Demand& demand, const Hardware& hardware, bool may_stream) {
  for (int context = demand.context;;) {
    if (auto placement = plan_for(demand, hardware, context, may_stream)) return placement;
    if (context <= shortest) return std::nullopt;
    context = std::max({context / 2, context > demand.least_context ? demand.least_context : 0, shortest});
  }
}

}  // namespace

double Placement::decode_per_s() const { return 1 / total(*this, &Stage::decode_seconds); }
double Placement::prefill_per_s() const { return 1 / total(*this, &Stage::prefill_seconds); }

std::optional<Placement> plan(const Demand& demand, const Hardware& hardware) {
  if (auto placement = spread(demand, hardware)) return placement;
  if (auto placement = plan_down_to(kContextBeforeStreaming, demand, hardware, false)) return placement;
  Demand shorter = demand;
  shorter.context = std::min(demand.context, kContextBeforeStreaming);
  Hardware tight = hardware;
  tight.host_bytes += hardware.host_margin;
  if (auto placement = plan_for(shorter, tight, shorter.context, false)) return placement;
  if (auto placement = plan_down_to(kShortestContext, demand, hardware, demand.experts > 0)) return placement;
  return plan_down_to(kShortestContext, shorter, tight, false);
}

Placement plan_for_cpu(const Demand& demand, const Hardware& hardware) {
  return {{Search(demand, hardware, demand.context, Spill::layers).all_on_cpu()}, demand.context};
}

Placement plan_for_now(Demand demand, const Hardware& hardware, const Placement& full, int tokens) {
  const auto on_cpu = [](const Stage& stage) {
    return left_of(stage.host_expert_bytes, stage.cache_bytes) + (stage.gpu ? 0 : stage.weight_bytes);
  };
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
  for (const Stage& stage : placement.stages) {
    if (!stage.caches) continue;
    parts.push_back(fmt::format("of which {} caches {} of each layer's {}", hardware.gpus[*stage.gpu].name,
                                stage.cache_slots, demand.experts));
  }
  if (placement.expert_slots)
    parts.push_back(fmt::format("which caches {} of each layer's {}", *placement.expert_slots, demand.experts));
  return fmt::format("{}, with room for {} tokens; expect about {:.0f} tokens/s, and {:.0f} in a prompt",
                     fmt::join(parts, ", "), placement.context, placement.decode_per_s(), placement.prefill_per_s());
}

}  // namespace hone::place
