// Loads what proposes a model's draft tokens.
#pragma once

#include <memory>

#include "engine/speculative/proposer.h"
#include "hone/options.h"
#include "models/predictor.h"
#include "text/tokenizer.h"

namespace hone {

// Null unless it takes only a small part of the memory that the model has left for conversations.
std::unique_ptr<Proposer> load_mtp_layer(Predictor predictor, const RunnerLimits& model, EngineOptions options);

// The options' draft model. Throws if it has another vocabulary or does not fit; one that is not required is null then.
std::unique_ptr<Proposer> load_draft_model(const Tokenizer& tokenizer, const RunnerLimits& model,
                                           const EngineOptions& options);

}  // namespace hone
