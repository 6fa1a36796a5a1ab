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

// A model is whole without its proposer, so a fault in that only costs speed.
Proposer::Loader forgiving(const Proposer::Loader& on_gpu) {
  return [on_gpu]() -> std::unique_ptr<Runner> {
    try {
      return on_gpu ? on_gpu() : nullptr;
    } catch (const Error& error) {
      logger().warn("the GPU will not draft tokens: {}", error.what());
      return nullptr;
    }
  };
}

// It must take only a small part of the memory that the model has left for conversations. On the CPU it would be too
// slow for a model on a GPU.
std::unique_ptr<Proposer> load_mtp_layer(Predictor predictor, const RunnerLimits& model, EngineOptions options,
                                         const Proposer::Loader& on_gpu) {
  if (on_gpu) {
    std::unique_ptr<Runner> runner = forgiving(on_gpu)();
    if (!runner) return nullptr;
    auto layer = std::make_unique<MtpLayer>(std::move(predictor.input), std::move(runner));
    layer->reload_with(forgiving(on_gpu));
    logger().info("the MTP layer drafts tokens on the GPU");
    return layer;
  }
  const size_t left = state_budget(model, options).now;
  if (weight_bytes(predictor.graph) + model.scratch_bytes > left / 3) return nullptr;
  options.context = MtpLayer::kWindow;
  auto layer = std::make_unique<MtpLayer>(std::move(predictor.input), cpu::load_runner(predictor.graph, options));
  if (bytes_of(*layer) > left / 2) return nullptr;
  return layer;
}

// Where no GPU has room for it, it lies in main memory.
std::unique_ptr<Proposer> load_draft_model(const ModelFiles& files, const Graph& graph, const Tokenizer& tokenizer,
                                           const RunnerLimits& model, const EngineOptions& options,
                                           const Proposer::Loader& on_gpu) {
  if (!same_vocabulary(tokenizer, *read_text_settings(files).tokenizer))
    fail("the draft model {} has another vocabulary; choose a smaller model of the same family", files.name);
  const int vocabulary = std::min({model.vocabulary, graph.tokens(), graph.nodes().back().width});
  if (std::unique_ptr<Runner> runner = forgiving(on_gpu)()) {
    auto draft = std::make_unique<DraftModel>(std::move(runner), vocabulary);
    draft->reload_with(forgiving(on_gpu));
    logger().info("{:?} drafts tokens on the GPU", files.name);
    return draft;
  }

  const size_t left =
      state_budget({.weight_bytes = model.weight_bytes, .scratch_bytes = model.scratch_bytes}, options).now;
  const auto require_room = [&](size_t bytes) {
    if (bytes <= (options.draft.required ? left : left / 2)) return;
    fail("the draft model {} needs {}, and the model leaves {}; choose a smaller one, or allow more memory", files.name,
         format_bytes(bytes), format_bytes(left));
  };
  require_room(weight_bytes(graph));
  const EngineOptions own{.threads = options.threads, .context = DraftModel::kWindow, .tuning = options.tuning};
  auto draft = std::make_unique<DraftModel>(cpu::load_runner(graph, own), vocabulary);
  require_room(bytes_of(*draft));
  logger().info("{:?} drafts tokens", files.name);
  return draft;
}

// Returns whether `action` succeeded. It may fail only if the draft model is not required.
bool with_draft(const Draft& draft, const std::function<void()>& action) try {
  action();
  return true;
} catch (const Error& error) {
  if (draft.required) throw;
  logger().info("no draft model is used: {}", error.what());
  return false;
}

}  // namespace

Proposers::Proposers(const ModelFiles& files, const EngineOptions& options) {
  if (!options.speculate) return;
  const bool has_draft = !options.draft.model.empty();
  try {
    if (!(has_draft && options.draft.required)) predictor = build_predictor(files, options);
  } catch (const Error& error) {
    logger().warn("the model's MTP layer will not be used: {}", error.what());
  }
  const auto read_draft = [&] {
    draft_graph = build_model(draft_files.emplace(open_model_files(options.draft.model))).graph;
    if (draft_graph.is_encoder()) fail("{} does not write text, so it cannot draft", draft_files->name);
  };
  if (has_draft && !with_draft(options.draft, read_draft)) draft_files.reset();
}

std::optional<place::Companion> Proposers::companion() const {
  if (predictor) return {{predictor->graph, Drafter::kMostContexts, MtpLayer::kWindow}};
  if (draft_files) return {{draft_graph, Drafter::kMostContexts, DraftModel::kWindow}};
  return std::nullopt;
}

std::unique_ptr<Proposer> Proposers::load(const Tokenizer& tokenizer, const RunnerLimits& model,
                                          const EngineOptions& options, const Proposer::Loader& on_gpu) const {
  std::unique_ptr<Proposer> proposer = predictor ? load_mtp_layer(*predictor, model, options, on_gpu) : nullptr;
  if (proposer || !draft_files) return proposer;
  with_draft(options.draft, [&] {
    proposer = load_draft_model(*draft_files, draft_graph, tokenizer, model, options, predictor ? nullptr : on_gpu);
  });
  return proposer;
}

}  // namespace hone
