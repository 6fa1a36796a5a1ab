#pragma once

#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"

namespace hone {

// Lays the graph over the devices that the options allow: see place/load.h.
std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options);

}  // namespace hone
