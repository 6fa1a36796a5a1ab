#include "engine/proposers.h"

#include <algorithm>

#include "backend/cpu/load.h"
#include "base/fail.h"
#include "base/log.h"
#include "engine/speculative/draft_model.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/mtp_layer.h"
#include "graph/budget.h"
#include "models/model.h"
#include "plan/cost.h"
#include "text/text_settings.h"

namespace hone {
namespace {

size_t bytes_of(const Proposer& proposer) {
  return proposer.weight_bytes() + proposer.scratch_bytes(Drafter::kMostContexts);
}

// A family's models differ in a few added tokens. That costs only some drafts, since none can change a reply.
bool same_vocabulary(const Tokenizer& a, const Tokenizer& b) {
  const int size = std::max(a.size(), b.size());
  int differing = 0;
  for (Token token = 0; token < size; ++token) differing += a.bytes(token) != b.bytes(token) ? 1 : 0;
  return differing <= size / 100;
}

}  // namespace

std::unique_ptr<Proposer> load_mtp_layer(Predictor predictor, const RunnerLimits& model, EngineOptions options) {
  const size_t left = state_budget(model, options).now;
  if (weight_bytes(predictor.graph) + model.scratch_bytes > left / 3) return nullptr;
  options.context = MtpLayer::kWindow;
  auto layer = std::make_unique<MtpLayer>(std::move(predictor.input), cpu::load_runner(predictor.graph, options));
  if (bytes_of(*layer) > left / 2) return nullptr;
  return layer;
}

std::unique_ptr<Proposer> load_draft_model(const Tokenizer& tokenizer, const RunnerLimits& model,
                                           const EngineOptions& options) try {
  const ModelFiles files = open_model_files(options.draft.model);
  if (!same_vocabulary(tokenizer, *read_text_settings(files).tokenizer))
    fail("the draft model {} has another vocabulary; choose a smaller model of the same family", files.name);

  // It lies in main memory, even beside a model on a GPU.
  const size_t left =
      state_budget({.weight_bytes = model.weight_bytes, .scratch_bytes = model.scratch_bytes}, options).now;
  const auto require_room = [&](size_t bytes) {
    if (bytes <= (options.draft.required ? left : left / 2)) return;
    fail("the draft model {} needs {}, and the model leaves {}; choose a smaller one, or allow more memory", files.name,
         format_bytes(bytes), format_bytes(left));
  };
  const Graph graph = build_model(files).graph;
  require_room(weight_bytes(graph));
  const EngineOptions own{.threads = options.threads, .context = DraftModel::kWindow, .tuning = options.tuning};
  auto draft = std::make_unique<DraftModel>(cpu::load_runner(graph, own),
                                            std::min({model.vocabulary, graph.tokens(), graph.nodes().back().width}));
  require_room(bytes_of(*draft));
  logger().info("{:?} drafts tokens", files.name);
  return draft;
} catch (const Error& error) {
  if (options.draft.required) throw;
  logger().info("no draft model is used: {}", error.what());
  return nullptr;
}

}  // namespace hone
