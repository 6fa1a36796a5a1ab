#pragma once

#include <optional>
#include <string>

#include "format/model_files.h"
#include "graph/graph.h"
#include "hone/options.h"
#include "models/pooler.h"
#include "models/predictor.h"

namespace hone {

struct Model {
  std::string family;  // GGUF's name for the architecture
  int context = 0;     // positions that it was trained for
  Graph graph;
  std::optional<Pooler> pooler;  // of an embedding model or a reranker, whose graph is an encoder
  std::vector<std::shared_ptr<const File>> adapters;
};

// The checks of build_model that need no tensors.
void check_config(const ModelFiles& files);
// Reads the small tensors; matrices stay on the disk. Of the options, it applies the RoPE scaling and the adapters, and
// refuses a context that the model cannot reach.
Model build_model(const ModelFiles& files, const EngineOptions& options = {});
// Nothing if the files have no MTP layer.
std::optional<Predictor> build_predictor(const ModelFiles& files, const EngineOptions& options = {});

}  // namespace hone
