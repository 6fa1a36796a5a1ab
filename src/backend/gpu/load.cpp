#include "backend/gpu/load.h"

#include "backend/gpu/check.h"
#include "backend/gpu/runner.h"

namespace hone::gpu {

Needs needs(const Graph& graph, const Properties& device, const Options& options) {
  Options all_on_device = options;
  all_on_device.host_nodes.clear();
  const Plans plans(graph, device, all_on_device);
  const StateLayout& state = plans.all[0].state;
  Needs needs{std::vector<size_t>(graph.nodes().size()), plans.device_bytes(options), state.page_bytes,
              state.recurrent_bytes, state.window_bytes()};
  for (const Constant& constant : plans.constants.all()) needs.weights[constant.node] += constant.bytes();
  return needs;
}

std::unique_ptr<Runner> load_runner(std::shared_ptr<Device> device, Graph graph, Options options) {
  return std::make_unique<ProgramRunner>(load_program(std::move(device), std::move(graph), std::move(options)));
}

}  // namespace hone::gpu
