// Stands in for src/place. An emulator has no GPU, and building the GPU back end would double the time.
#include "backend/cpu/load.h"
#include "place/runner.h"

namespace hone {

std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options) {
  return cpu::load_runner(graph, options);
}

}  // namespace hone
