#include "place/load.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/footprint.h"
#include "backend/cpu/limits.h"
#include "backend/cpu/load.h"
#include "backend/cpu/program.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/topology.h"
#include "graph/digest.h"
#include "place/chain.h"
#include "place/cut.h"
#include "place/runner.h"
#include "plan/cache_bits.h"
#include "plan/cost.h"

namespace hone::place {
namespace {

Gpu measure(const Card& card, size_t free, size_t host_bytes) {
  return figures_of(card, gpu::measure_limits(*card.device), free, host_bytes);
}

// A model that --memory cannot hold has its experts streamed, which only the CPU can do.
DeviceChoice devices_for(const Graph& graph, const EngineOptions& options) {
  const DeviceChoice choice = parse_devices(options.device);
  const bool over_budget = options.memory != 0 && weight_bytes(graph) > options.memory;
  return choice.automatic && over_budget ? DeviceChoice{} : choice;
}

class Loader {
 public:
  Loader(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open,
         const Reloading& reloading)
      : graph_(graph),
        options_(options),
        own_context_(own_context),
        room_(reloading.room),
        choice_(devices_for(graph, options)),
        cards_(choice_, open, digest(graph, digest(std::to_string(cache_bits_of(options.cache, graph)))),
               reloading.losses) {}

  // Gives `use` a layout, and another for as long as a card fails. Nothing if it comes down to the CPU.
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

  GpuShare share(const Layout& layout, const Stage& stage, const std::shared_ptr<cpu::HostNodes>& host) const {
    Piece piece = cut_piece(graph_, layout.cuts[stage.first], layout.cuts[stage.last]);
    gpu::Options options = gpu_options(graph_, options_, layout.demand.step_tokens);
    if (stage.last < layout.demand.segments.size()) options.step_outputs = options.step_tokens;
    for (Value value = layout.cuts[stage.host_experts_from]; value < layout.cuts[stage.last]; ++value) {
      if (std::holds_alternative<op::Moe>(graph_[value].op)) {
        options.host_nodes[piece.renamed.at(value)] = host->add(graph_, value);
      }
    }
    return {layout.cards[*stage.gpu], std::move(piece.graph), std::move(options)};
  }

  // Null if the layout needs none.
  [[nodiscard]] std::shared_ptr<cpu::HostNodes> host_experts(const Layout& layout) const {
    const auto on_host = [](const Stage& stage) { return stage.host_expert_bytes > 0; };
    if (std::ranges::none_of(layout.placement.stages, on_host)) return nullptr;
    return std::make_shared<cpu::HostNodes>(options_, layout.demand.step_tokens);
  }

  [[nodiscard]] std::unique_ptr<Runner> load(const Layout& layout) {
    const std::string plan = describe(layout.placement, layout.demand, layout.hardware);
    if (std::exchange(logged_plan_, plan) != plan) logger().info("{}", plan);
    const std::shared_ptr<cpu::HostNodes> host = host_experts(layout);
    std::vector<std::unique_ptr<Runner>> runners;
    for (const Stage& stage : layout.placement.stages) {
      if (!stage.gpu) {
        runners.push_back(load_on_cpu(cut_piece(graph_, layout.cuts[stage.first], layout.cuts[stage.last]).graph));
        continue;
      }
      GpuShare part = share(layout, stage, host);
      runners.push_back(on_card(part.card, [&] {
        return gpu::load_runner(part.card.device, std::move(part.graph), std::move(part.options));
      }));
    }
    for (const Stage& stage : layout.placement.stages) {
      if (stage.gpu) cards_.confirm(layout.cards[*stage.gpu]);
    }
    const RunnerLimits outside{.weight_bytes = host ? host->weight_bytes() : 0,
                               .scratch_bytes = host ? host->scratch_bytes() : 0,
                               .state_room = state_room(layout, runners),
                               .most_state_room = most_state_room(layout, runners)};
    return chain(std::move(runners), outside);
  }

 private:
  // The type of cache is the whole model's choice.
  [[nodiscard]] std::unique_ptr<Runner> load_on_cpu(const Graph& piece) const {
    EngineOptions options = options_;
    if (options.cache == CacheType::automatic) {
      const int bits = cache_bits_of(options.cache, graph_);
      options.cache = bits == 32 ? CacheType::f32 : bits == 16 ? CacheType::f16 : CacheType::q8;
    }
    return cpu::load_runner(piece, options, usable_tiers());
  }

  [[nodiscard]] std::optional<Layout> lay_out() const {
    Layout layout{without_twins(cards_.all()), find_cuts(graph_)};
    Hardware& hardware = layout.hardware;
    hardware = {.host_bytes = usable_on_host(system_memory().available), .automatic = choice_.automatic};
    for (const Card& card : layout.cards) {
      hardware.gpus.push_back(
          on_card(card, [&] { return measure(card, card.device->free_bytes(), hardware.host_bytes); }));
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
    return within_budget(layout) ? std::optional(std::move(layout)) : std::nullopt;
  }

  // --memory is for all devices together. Throws where the CPU may not take over.
  [[nodiscard]] bool within_budget(const Layout& layout) const {
    if (options_.memory == 0) return true;
    const RunnerLimits limits = expected_limits(layout);
    StateLayout state;
    for (const Segment& segment : layout.demand.segments) {
      state.page_bytes += segment.page_bytes;
      state.recurrent_bytes += segment.recurrent_bytes + segment.window_bytes;  // neither grows with the context
    }
    EngineOptions options = options_;
    options.context = layout.demand.context;
    if (cpu::has_room(limits, state, options)) return true;
    if (!cards_.optional()) cpu::fail_over_budget(limits, state, options);
    logger().info("the CPU runs the model, since --memory is too small for it on {}", layout.hardware.gpus[0].name);
    return false;
  }

  // Before anything is loaded. The CPU's scratch memory is taken to be that of the whole graph.
  [[nodiscard]] RunnerLimits expected_limits(const Layout& layout) const {
    const auto on_cpu = cpu::Plan(graph_, usable_tiers()[0], 8).token_bytes *
                        std::max(layout.demand.step_tokens, cpu::Footprint().step_tokens);
    RunnerLimits limits{.vocabulary = graph_.nodes().back().width};
    for (const Stage& stage : layout.placement.stages) {
      limits.weight_bytes += stage.weight_bytes + stage.host_expert_bytes;
      limits.scratch_bytes += layout.demand.scratch_bytes + (!stage.gpu || stage.host_expert_bytes > 0 ? on_cpu : 0);
    }
    return limits;
  }

  // A GPU that shares the CPU's memory may well be the slower of the two.
  [[nodiscard]] bool cpu_could_help(const Placement& placement, const Layout& layout) const {
    const auto unified = [&](const Stage& stage) { return layout.hardware.gpus[*stage.gpu].unified; };
    return placement.context < layout.demand.context ||
           (choice_.automatic && std::ranges::any_of(placement.stages, unified));
  }

  // Every stage holds its share of each sequence, so the fullest bounds them all. So does main memory.
  static size_t state_room(const Layout& layout, const std::vector<std::unique_ptr<Runner>>& runners) {
    double all = 0;
    double on_host = 0;
    auto host_room = static_cast<double>(usable_on_host(system_memory().available));
    double sequences = 1e6;
    for (size_t index = 0; index < runners.size(); ++index) {
      const StateLayout& state = runners[index]->state_layout();
      const auto bytes = static_cast<double>(
          state_bytes(state.page_bytes, state.recurrent_bytes, state.window_bytes(), layout.placement.context));
      const std::optional<size_t> gpu = layout.placement.stages[index].gpu;
      all += bytes;
      if (!gpu || layout.hardware.gpus[*gpu].unified) on_host += bytes;
      if (!gpu || bytes == 0) continue;
      const RunnerLimits& limits = runners[index]->limits();
      const auto left_of = [&](size_t whole) {
        return whole - std::min(whole, limits.weight_bytes + limits.scratch_bytes);
      };
      const size_t room = std::min(*limits.state_room, left_of(layout.cards[*gpu].cap));
      host_room += static_cast<double>(left_of(layout.hardware.gpus[*gpu].dedicated));
      sequences = std::min(sequences, static_cast<double>(room) / bytes);
    }
    if (on_host > 0) sequences = std::min(sequences, host_room / on_host);
    return all > 0 ? static_cast<size_t>(sequences * all) : kGiB;
  }

  static size_t most_state_room(const Layout& layout, const std::vector<std::unique_ptr<Runner>>& runners) {
    if (layout.most_context == 0) return 0;
    size_t bytes = 0;
    for (const auto& runner : runners) {
      const StateLayout& state = runner->state_layout();
      bytes += state_bytes(state.page_bytes, state.recurrent_bytes, state.window_bytes(), layout.most_context);
    }
    return bytes;
  }

  const Graph& graph_;
  const EngineOptions& options_;
  int own_context_;
  int room_;
  DeviceChoice choice_;
  CardSet cards_;
  std::string logged_plan_;
};

}  // namespace

Loaded load(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open,
            const Reloading& reloading) {
  Loader loader(graph, options, own_context, open, reloading);
  auto loaded = loader.with_layout([&](Layout layout) { return Loaded{loader.load(layout), std::move(layout)}; });
  if (loaded) return std::move(*loaded);
  EngineOptions on_cpu = options;
  if (on_cpu.context == 0) on_cpu.context = own_context;
  return {cpu::load_runner(graph, on_cpu, usable_tiers())};
}

std::vector<GpuShare> gpu_shares(const Graph& graph, const EngineOptions& options, int own_context) {
  Loader loader(graph, options, own_context, open_api, {.room = kFirstContext});
  const auto shares_of = [&](const Layout& layout) {
    const std::shared_ptr<cpu::HostNodes> host = loader.host_experts(layout);
    std::vector<GpuShare> shares;
    for (const Stage& stage : layout.placement.stages) {
      if (stage.gpu) shares.push_back(loader.share(layout, stage, host));
    }
    return shares;
  };
  return loader.with_layout(shares_of).value_or(std::vector<GpuShare>());
}

Limits measure_cpu(int threads) {
  cpu::KernelCache cache{Compiler(usable_tiers()[0])};
  cpu::Workbench bench(thread_count(threads));
  return measure_limits(cache, bench);
}

Hardware survey(const EngineOptions& options) {
  const DeviceChoice choice = parse_devices(options.device);
  Hardware hardware{.host_bytes = usable_on_host(system_memory().total), .automatic = choice.automatic};
  for (const Card& card : without_twins(allowed_cards(choice))) {
    try {
      hardware.gpus.push_back(measure(card, card.properties().memory, hardware.host_bytes));
    } catch (const Error& error) {
      logger().warn("{}", CardFault(card, error).what());
    }
  }
  return hardware;
}

}  // namespace hone::place

std::unique_ptr<hone::Runner> hone::load_runner(const Graph& graph, const EngineOptions& options) {
  return place::load(graph, options).runner;
}
