// Loads what proposes a model's draft tokens.
#pragma once

#include <memory>
#include <optional>

#include "engine/speculative/proposer.h"
#include "format/model_files.h"
#include "hone/options.h"
#include "models/predictor.h"
#include "place/load.h"
#include "text/tokenizer.h"

namespace hone {

// What could propose, as it is found before the model is loaded: the model's MTP layer, or else a draft model.
struct Proposers {
  std::optional<Predictor> predictor;
  std::optional<ModelFiles> draft_files;
  Graph draft_graph;

  // Throws if a draft model that is required cannot be read.
  Proposers(const ModelFiles& files, const EngineOptions& options);

  // The first choice, for which a GPU should keep room.
  [[nodiscard]] std::optional<place::Companion> companion() const;

  // Null if there is none that fits. A draft model that is required throws instead, as it does if it has another
  // vocabulary. `on_gpu` is Layout::load_companion, or empty for a model on the CPU.
  std::unique_ptr<Proposer> load(const Tokenizer& tokenizer, const RunnerLimits& model, const EngineOptions& options,
                                 const Proposer::Loader& on_gpu) const;
};

}  // namespace hone
