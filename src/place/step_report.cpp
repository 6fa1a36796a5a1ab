#include "place/step_report.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "backend/gpu/dry_device.h"
#include "base/fail.h"
#include "graph/budget.h"
#include "place/cut.h"
#include "plan/cost.h"

namespace hone::place {
namespace {

constexpr std::array<std::string_view, gpu::kUnits> kUnitNames{"int8_matrices", "half_matrices", "int8_dots", "floats"};

// A real matmul measures the matrix unit and floats, so these are below the peaks that the estimate expects.
gpu::Rates rates_of(const Limits& limits) {
  const double matrices = 2 * limits.integer_macs;
  const double floats = 2 * limits.float_macs;
  return {limits.bytes / 0.85, {matrices, matrices, 2 * floats, floats}, limits.bus_bytes};
}

}  // namespace

StepReport report_step(std::span<const GpuStage> stages, const gpu::StepSize& step, int threads) {
  StepReport report{step};
  std::vector<std::string> names;
  for (const auto& [card, graph, options] : stages) {
    gpu::Rates rates = rates_of(gpu::measure_limits(*card.device));
    rates.cpu =
        options.cached.layers.empty() && !options.host_nodes.empty() ? measure_cpu(threads) : options.cached.cpu;
    report.counts += gpu::count_step(graph, card.properties(), options, step, rates);
    names.push_back(card.name());
  }
  report.plan = fmt::format("on {}", fmt::join(names, " and "));
  return report;
}

StepReport report_step(const Graph& graph, const EngineOptions& options, int own_context, const KnownCard& card,
                       const gpu::StepSize& step) {
  const auto& [properties, rates, host_bytes] = card;
  const DeviceChoice choice = parse_devices(options.device);
  const size_t cap = choice.gpus.empty() ? SIZE_MAX : choice.gpus[0].bytes.value_or(SIZE_MAX);
  Layout layout{{{std::string(word_for(properties.api)), std::make_shared<gpu::DryDevice>(properties), cap}},
                find_cuts(graph)};
  const Limits limits{rates.bytes, rates.macs[properties.api == gpu::Api::cuda ? 0 : 1], rates.macs.back(),
                      rates.bus_bytes};
  layout.hardware = {.gpus = {figures_of(layout.cards[0], limits, properties.memory)},
                     .host_bytes = host_bytes,
                     .cpu = rates.cpu,
                     .automatic = false,
                     .total_bytes = options.memory};
  layout.demand = demand_of(graph, layout, options, own_context);
  const std::optional<Placement> full = plan(layout.demand, layout.hardware);
  if (!full || !full->stages.back().gpu)
    fail("the model's {} do not fit {}, even with the CPU's help", format_bytes(weight_bytes(graph)), properties.name);
  layout.placement = plan_for_now(layout.demand, layout.hardware, *full, kFirstContext);

  const std::string plan = describe(layout.placement, layout.demand, layout.hardware);
  StepReport report{step, plan.substr(0, plan.find(';'))};
  for (const GpuStage& stage : gpu_stages(graph, layout, options, [](Value) { return cpu::HostNode(); }))
    report.counts += gpu::count_step(stage.graph, properties, stage.options, step, rates);
  return report;
}

std::string StepReport::text() const {
  const gpu::StepCounts& c = counts;
  const auto mb = [](double bytes) { return fmt::format("{:.1f} MB", bytes / 1e6); };
  std::string text =
      fmt::format("A step of {} token{} in {} sequence{} at depth {}: {}\n", step.tokens, step.tokens == 1 ? "" : "s",
                  step.sequences, step.sequences == 1 ? "" : "s", step.depth, plan);
  const auto line = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:26} {}\n", name, value);
  };
  line("launches", fmt::format("{}, for {} kernels", c.launches, c.kernels));
  line("host waits", fmt::format("{}, and {} handovers to the CPU", c.host_waits, c.handovers));
  line("weights read",
       fmt::format("{}, {:.2f} times the least", mb(c.weight_bytes), c.weight_bytes / c.least_weight_bytes));
  line("state", mb(c.state_bytes));
  line("intermediates written", fmt::format("{}, {} a token", mb(c.written_bytes), mb(c.written_bytes / step.tokens)));
  line("intermediates read", fmt::format("{}, {} a token", mb(c.read_bytes), mb(c.read_bytes / step.tokens)));
  line("over the bus", fmt::format("{}, of which experts {}", mb(c.bus_bytes), mb(c.uploaded_bytes)));
  for (int unit = 0; unit < gpu::kUnits; ++unit)
    line(kUnitNames[unit], fmt::format("{:.2f} G multiply-adds", c.macs[unit] / 1e9));
  line("on the CPU",
       fmt::format("{:.2f} G multiply-adds, {}", (c.cpu.integer_macs + c.cpu.float_macs) / 1e9, mb(c.cpu.bytes)));
  line("estimate, not measured",
       fmt::format("{:.1f} ms, or {:.0f} tokens/s", 1e3 * c.seconds, step.tokens / c.seconds));
  return text;
}

nlohmann::ordered_json StepReport::figures() const {
  const gpu::StepCounts& c = counts;
  nlohmann::ordered_json macs;
  for (int unit = 0; unit < gpu::kUnits; ++unit) macs[kUnitNames[unit]] = c.macs[unit];
  macs["cpu"] = c.cpu.integer_macs + c.cpu.float_macs;
  return {{"tokens", step.tokens},
          {"sequences", step.sequences},
          {"depth", step.depth},
          {"plan", plan},
          {"kernels", c.kernels},
          {"launches", c.launches},
          {"host_waits", c.host_waits},
          {"handovers", c.handovers},
          {"weight_bytes", c.weight_bytes},
          {"least_weight_bytes", c.least_weight_bytes},
          {"state_bytes", c.state_bytes},
          {"read_bytes", c.read_bytes},
          {"written_bytes", c.written_bytes},
          {"bus_bytes", c.bus_bytes},
          {"uploaded_bytes", c.uploaded_bytes},
          {"cpu_bytes", c.cpu.bytes},
          {"multiply_adds", macs},
          {"estimated_s", c.seconds}};
}

}  // namespace hone::place
