#pragma once

#include "base/hash.h"
#include "graph/graph.h"
#include "hone/options.h"
#include "models/model.h"

namespace hone {

// Each file there may be deleted.
std::filesystem::path quantized_folder();

// The graph with its 16-bit matrices quantised as the options say. They are written to a file the first time, and read
// from it after that. `weights` is the digest of the files that the graph reads.
Graph quantized(const Graph& graph, Digest weights, const EngineOptions& options);

// build_model, and then that.
Model build_quantized_model(const ModelFiles& files, const EngineOptions& options);

}  // namespace hone
