// Stands in for the choice of devices. An emulator has no GPU, and building their planner would double the time.
#include "backend/cpu/load.h"
#include "place/runner.h"

namespace hone {

std::unique_ptr<Runner> cpu::load_runner(const Graph& graph, const EngineOptions& options) {
  return load_runner(graph, options, usable_tiers());
}

}  // namespace hone
