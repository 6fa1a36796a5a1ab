#include "backend/gpu/load.h"

#include "backend/gpu/check.h"
#include "backend/gpu/kernels/packing.h"
#include "backend/gpu/runner.h"
#include "plan/cost.h"

namespace hone::gpu {

double CachedExperts::bus_share() const { return share_of_bus(bus_bytes, cpu); }

bool CachedExperts::goes_over_bus(int before) const {
  return static_cast<int>((before + 2) * bus_share()) > static_cast<int>((before + 1) * bus_share());
}

bool can_cache(const op::Moe& op) {
  const auto cpu_reads = [](const Matrix* matrix) {
    return type_info(matrix->type).quantised() && units_of_scale(type_info(matrix->type)) == 1;
  };
  return std::ranges::all_of(op.matrices(), cpu_reads) && op.down.rows % 32 == 0;
}

Needs needs(const Graph& graph, const Properties& device, const Options& options) {
  const Plans plans(graph, device, options);
  const StatePlan& state = plans.all[0].state;
  const std::vector<Value>& origins = plans.decomposed.origins;
  Needs needs{std::vector<size_t>(graph.size()), std::vector<size_t>(graph.size()), plans.device_bytes(options),
              state.layout};
  for (const Constant& constant : plans.constants.all()) needs.weights[origins[constant.node]] += constant.bytes();
  for (size_t value = 0; value < origins.size(); ++value) needs.state[origins[value]] += state.bytes[value];
  return needs;
}

std::unique_ptr<Runner> load_runner(std::shared_ptr<Device> device, const Graph& graph, Options options) {
  return std::make_unique<ProgramRunner>(load_program(std::move(device), graph, std::move(options)));
}

}  // namespace hone::gpu
