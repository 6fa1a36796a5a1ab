#include "place/load.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/cpu/load.h"
#include "backend/cpu/testbed.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/numbers.h"
#include "graph/budget.h"
#include "graph/digest.h"
#include "place/chain.h"
#include "place/cut.h"
#include "place/gpu_step_tuner.h"
#include "place/runner.h"
#include "plan/cache_bits.h"
#include "plan/cost.h"

namespace hone::place {
namespace {

Gpu measure(const Card& card, size_t free) { return figures_of(card, gpu::measure_limits(*card.device), free); }

cpu::HostNodes host_nodes(const Graph& graph, const Layout& layout, const EngineOptions& options) {
  const std::optional<int> slots = layout.placement.expert_slots;
  return {options, {layout.demand.step_tokens, slots ? std::make_shared<cpu::ExpertStream>(graph, *slots) : nullptr}};
}

gpu::Options companion_options(const Companion& companion, const EngineOptions& options) {
  gpu::Options own =
      gpu_options(companion.graph, {.threads = options.threads, .tuning = options.tuning}, gpu::kBatchTokens);
  own.step_outputs = companion.sequences;
  return own;
}

size_t companion_bytes(const Companion& companion, const Card& card, const EngineOptions& options) try {
  const gpu::Needs needs = gpu::needs(companion.graph, card.properties(), companion_options(companion, options));
  return std::reduce(needs.weights.begin(), needs.weights.end()) + needs.scratch +
         companion.sequences * conversation_bytes(needs.layout, 0, companion.tokens, {});
} catch (const Error&) {
  return SIZE_MAX;  // the kernels cannot compute it
}

class Loader {
 public:
  Loader(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open,
         const Reloading& reloading)
      : graph_(graph),
        options_(options),
        own_context_(own_context),
        room_(reloading.room),
        companion_(reloading.companion),
        choice_(parse_devices(options.device)),
        cards_(choice_, open, digest(graph, digest(std::to_string(cache_bits_of(options.cache, graph)))),
               reloading.losses) {}

  // Calls `use` with a layout, and again with another whenever a card fails. Nothing if only the CPU is left.
  template <class Use>
  auto with_layout(const Use& use) -> std::optional<decltype(use(std::declval<Layout>()))> {
    while (!cards_.all().empty()) {
      try {
        std::optional<Layout> layout = lay_out();
        if (!layout) break;
        return use(std::move(*layout));
      } catch (const CardFault& fault) {
        cards_.handle(fault);
      }
    }
    return std::nullopt;
  }

  // Loads the experts that the stages leave to the host.
  [[nodiscard]] std::vector<GpuStage> gpu_stages(const Layout& layout, cpu::HostNodes& host) const {
    return place::gpu_stages(graph_, layout, options_, [&](Value value) { return host.add(graph_, value); });
  }

  // Plans as if nothing else used the machine.
  void assume_empty() { assumes_empty_ = true; }

  [[nodiscard]] std::unique_ptr<Runner> load(const Layout& layout) {
    const std::string plan = describe(layout.placement, layout.demand, layout.hardware);
    if (std::exchange(logged_plan_, plan) != plan) logger().info("{}", plan);
    cpu::HostNodes host = host_nodes(graph_, layout, options_);
    const std::shared_ptr<cpu::ExpertStream> experts = host.footprint.experts;
    std::vector<std::unique_ptr<Runner>> runners;
    if (!layout.placement.stages[0].gpu)
      runners.push_back(load_cpu_stage(layout, {layout.demand.step_tokens, experts}));
    std::vector<GpuStage> stages = gpu_stages(layout, host);
    if (experts) experts->fill();
    for (GpuStage& stage : stages) {
      runners.push_back(on_card(
          stage.card, [&] { return gpu::load_runner(stage.card.device, stage.graph, std::move(stage.options)); }));
    }
    for (const Stage& stage : layout.placement.stages) {
      if (stage.gpu) cards_.confirm(layout.cards[*stage.gpu]);
    }
    RunnerLimits outside = state_limits(layout, runners);
    outside.weight_bytes = host.weight_bytes;
    for (const Stage& stage : layout.placement.stages)
      outside.weight_bytes += stage.caches ? stage.host_expert_bytes : 0;
    outside.scratch_bytes = host.scratch_bytes();
    if (experts) {
      outside.scratch_bytes += cpu::ExpertStream::scratch_bytes(graph_);
      experts->take_traffic();  // of the kernels' checks
    }
    return chain(std::move(runners), outside, experts);
  }

 private:
  // Only the first stage can be the CPU's. The type of KV cache is the whole model's choice.
  [[nodiscard]] std::unique_ptr<Runner> load_cpu_stage(const Layout& layout, const cpu::Footprint& footprint) const {
    EngineOptions options = options_;
    if (options.cache == CacheType::automatic) {
      const int bits = cache_bits_of(options.cache, graph_);
      options.cache = bits == 32 ? CacheType::f32 : bits == 16 ? CacheType::f16 : CacheType::q8;
    }
    const Piece piece = cut_piece(graph_, 0, layout.cuts[layout.placement.stages[0].last]);
    return cpu::load_runner(piece.graph, options, usable_tiers(), footprint);
  }

  [[nodiscard]] std::optional<Layout> lay_out() const {
    Layout layout{without_twins(cards_.all()), find_cuts(graph_)};
    Hardware& hardware = layout.hardware;
    SystemMemory memory = system_memory();
    if (assumes_empty_) memory.available = usual_memory({});
    hardware = {.host_bytes = spare_memory(memory),
                .automatic = choice_.automatic,
                .total_bytes = options_.memory,
                .host_margin = memory.available - spare_memory(memory)};
    for (const Card& card : layout.cards) {
      const auto free = [&] { return assumes_empty_ ? card.properties().memory : card.device->free_bytes(); };
      hardware.gpus.push_back(on_card(card, [&] { return measure(card, free()); }));
    }
    layout.demand = demand_of(graph_, layout, options_, own_context_);

    std::optional<Placement> placement = plan(layout.demand, hardware);
    if (!placement || cpu_could_help(*placement, layout)) {
      try {
        hardware.cpu = measure_cpu(options_.threads);
      } catch (const Error&) {
        if (!placement) throw;  // or else the cards manage without its compiler
      }
      placement = plan(layout.demand, hardware);
    }
    const bool on_gpu = placement && placement->stages.back().gpu;
    if (!on_gpu && !cards_.optional()) {
      require_memory_option(layout);
      fail(
          "the model's {} do not fit --device {}, even with the CPU's help; allow more memory, close other programs, "
          "or choose a smaller model or quantisation",
          format_bytes(weight_bytes(graph_)), options_.device);
    }
    if (!on_gpu) {
      logger().info("the CPU runs the model, since {} would not {}", hardware.gpus[0].name,
                    placement ? "make it faster" : "make it fit");
      return std::nullopt;
    }
    layout.placement = plan_for_now(layout.demand, hardware, *placement, room_);
    if (layout.placement.context < placement->context) layout.most_context = placement->context;
    if (companion_ != nullptr) keep_room_for_companion(layout);
    return layout;
  }

  // Drafts gain more than a tenth, so the model may lose that much to them, but none of its room for context.
  void keep_room_for_companion(Layout& layout) const {
    const size_t last = *layout.placement.stages.back().gpu;
    const size_t bytes = companion_bytes(*companion_, layout.cards[last], options_);
    Hardware hardware = layout.hardware;
    if (bytes >= hardware.gpus[last].bytes || (hardware.total_bytes > 0 && bytes >= hardware.total_bytes)) return;
    hardware.gpus[last].bytes -= bytes;
    hardware.total_bytes = left_of(hardware.total_bytes, bytes);
    if (hardware.gpus[last].unified) hardware.host_bytes = left_of(hardware.host_bytes, bytes);
    Demand demand = layout.demand;
    demand.context = demand.least_context = layout.placement.context;
    const std::optional<Placement> tighter = plan(demand, hardware);
    if (!tighter || tighter->context < demand.context || tighter->stages.back().gpu != last ||
        tighter->decode_per_s() < 0.9 * layout.placement.decode_per_s()) {
      return;
    }
    layout.placement = *tighter;
    layout.kept_bytes = bytes;
  }

  // Throws, with a figure that is enough, if only --memory keeps the model from the cards.
  void require_memory_option(Layout layout) const {
    layout.hardware.total_bytes = 0;
    const Demand& demand = layout.demand;
    const std::optional<Placement> placement = plan(demand, layout.hardware);
    if (!placement) return;
    RunnerLimits limits;
    for (const Stage& stage : placement->stages) {
      limits.weight_bytes += stage.weight_bytes + stage.host_expert_bytes;
      limits.scratch_bytes +=
          demand.scratch_bytes + (!stage.gpu || stage.host_expert_bytes > 0 ? demand.cpu_scratch_bytes : 0);
    }
    StateLayout state;
    for (const Segment& segment : demand.segments) {
      state.page_bytes += segment.page_bytes;
      state.recurrent_bytes += segment.snapshot_bytes;
    }
    EngineOptions options = options_;
    options.context = demand.context;
    require_budget(limits, state, options);
  }

  // A GPU that shares the CPU's memory may well be the slower of the two.
  [[nodiscard]] bool cpu_could_help(const Placement& placement, const Layout& layout) const {
    const auto unified = [&](const Stage& stage) { return layout.hardware.gpus[*stage.gpu].unified; };
    return placement.context < layout.demand.context ||
           (choice_.automatic && std::ranges::any_of(placement.stages, unified));
  }

  // Every stage holds part of each sequence's state, so the fullest device bounds them all. So does main memory.
  static RunnerLimits state_limits(const Layout& layout, const std::vector<std::unique_ptr<Runner>>& runners) {
    double all = 0;
    double in_shared_memory = 0;  // the CPU's, or a GPU's that is unified with it
    double on_host = 0;           // of that, what the firmware has not set aside
    auto shared_room = static_cast<double>(spare_memory(system_memory()));
    double sequences = 1e6;
    size_t most = 0;
    for (size_t index = 0; index < runners.size(); ++index) {
      const RunnerLimits& limits = runners[index]->limits();
      const auto state_for = [&](int tokens) {
        const int logits = index + 1 == runners.size() ? limits.vocabulary : 0;
        return conversation_bytes(runners[index]->state_layout(), logits, tokens, {});
      };
      const auto bytes = static_cast<double>(state_for(layout.placement.context));
      all += bytes;
      if (layout.most_context > 0) most += state_for(layout.most_context);
      const std::optional<size_t> gpu = layout.placement.stages[index].gpu;
      const size_t taken = limits.weight_bytes + limits.scratch_bytes;
      if (!gpu || layout.hardware.gpus[*gpu].unified) {
        const auto dedicated = static_cast<double>(gpu ? left_of(layout.hardware.gpus[*gpu].dedicated, taken) : 0);
        in_shared_memory += bytes;
        shared_room += dedicated;
        on_host += std::max(bytes - dedicated, 0.0);
      }
      if (!gpu || bytes == 0) continue;
      const size_t room = left_of(std::min(*limits.state_room, left_of(layout.cards[*gpu].cap, taken)),
                                  index + 1 == runners.size() ? layout.kept_bytes : 0);
      sequences = std::min(sequences, static_cast<double>(room) / bytes);
    }
    if (in_shared_memory > 0) sequences = std::min(sequences, shared_room / in_shared_memory);
    return {.state_room = static_cast<size_t>(sequences * all),
            .most_state_room = most,
            .host_state_fraction = on_host / all};
  }

  const Graph& graph_;
  const EngineOptions& options_;
  int own_context_;
  int room_;
  const Companion* companion_;
  bool assumes_empty_ = false;
  DeviceChoice choice_;
  CardSet cards_;
  std::string logged_plan_;
};

}  // namespace

Loaded load(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open,
            const Reloading& reloading) {
  Loader loader(graph, options, own_context, open, reloading);
  auto loaded = loader.with_layout([&](Layout layout) { return Loaded{loader.load(layout), std::move(layout)}; });
  if (loaded && loaded->layout->kept_bytes > 0) {
    const std::weak_ptr device = loaded->layout->cards[*loaded->layout->placement.stages.back().gpu].device;
    loaded->layout->load_companion = [device, graph = reloading.companion->graph,
                                      own = companion_options(*reloading.companion, options)] {
      return gpu::load_runner(device.lock(), graph, own);
    };
  }
  if (loaded) return std::move(*loaded);
  EngineOptions on_cpu = options;
  if (on_cpu.context == 0) on_cpu.context = own_context;
  return {cpu::load_runner(graph, on_cpu, usable_tiers())};
}

std::vector<GpuStage> gpu_stages(const Graph& graph, const EngineOptions& options, int own_context) {
  Loader loader(graph, options, own_context, open_api, {.room = kFirstContext});
  const auto stages_of = [&](const Layout& layout) {
    cpu::HostNodes host = host_nodes(graph, layout, options);
    return loader.gpu_stages(layout, host);
  };
  return loader.with_layout(stages_of).value_or(std::vector<GpuStage>());
}

std::vector<SampledStage> sampled_gpu_stages(const Graph& graph, const EngineOptions& options, int own_context) {
  Loader loader(graph, options, own_context, open_api, {.room = kFirstContext});
  loader.assume_empty();
  const auto samples_of = [&](const Layout& layout) {
    std::vector<SampledStage> samples;
    for (const GpuStage& stage : gpu_stages(graph, layout, options, [](Value) { return cpu::HostNode(); }))
      samples.push_back({sample_stage(stage, 1), stage.graph});
    return samples;
  };
  return loader.with_layout(samples_of).value_or(std::vector<SampledStage>());
}

Limits measure_cpu(int threads) {
  cpu::KernelCache cache{Compiler(usable_tiers()[0])};
  cpu::Workbench bench(threads);
  return measure_limits(cache, bench);
}

std::vector<Gpu> survey_gpus(const EngineOptions& options) {
  std::vector<Gpu> gpus;
  for (const Card& card : without_twins(allowed_cards(parse_devices(options.device)))) {
    try {
      gpus.push_back(measure(card, card.properties().memory));
    } catch (const Error& error) {
      logger().warn("{}", CardFault(card, error).what());
    }
  }
  return gpus;
}

}  // namespace hone::place

std::unique_ptr<hone::Runner> hone::load_runner(const Graph& graph, const EngineOptions& options) {
  return place::load(graph, options).runner;
}
