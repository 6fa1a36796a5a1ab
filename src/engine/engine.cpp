#include "hone/engine.h"

#include <future>
#include <utility>

#include "backend/sources.h"
#include "base/fail.h"
#include "base/memory.h"
#include "engine/job_maker.h"
#include "engine/open.h"
#include "engine/proposers.h"
#include "engine/quantized.h"
#include "engine/reply.h"
#include "engine/step_loop.h"
#include "engine/weight_files.h"
#include "format/model_files.h"
#include "graph/digest.h"
#include "models/model.h"
#include "place/reloadable.h"

namespace hone {

// Each member uses those before it.
struct Engine::Impl {
  ModelInfo info;
  std::unique_ptr<WeightFiles> weights;
  std::unique_ptr<JobMaker> jobs;
  std::unique_ptr<Runner> runner;
  std::unique_ptr<Proposer> proposer;  // or null
  std::unique_ptr<StepLoop> loop;
};

namespace {

std::unique_ptr<Engine::Impl> load(const ModelFiles& files, EngineOptions options, const RunnerWrapper& wrap) {
  Model model = build_model(files, options);
  Proposers proposers(files, options);
  std::optional<Predictor>& predictor = proposers.predictor;
  if (predictor) model.graph.keep_hidden();
  auto jobs = std::async(std::launch::async, [&, chat_template = options.chat_template] {
    return std::make_unique<JobMaker>(read_text_settings(files, chat_template));
  });

  auto engine = std::make_unique<Engine::Impl>();
  engine->weights = std::make_unique<WeightFiles>(files);
  WeightFiles& weights = *engine->weights;
  if (options.quantize != Quantization::none) {
    model.graph = quantized(model.graph, weights.digest(), options);
    if (predictor) predictor->graph = quantized(predictor->graph, weights.digest(), options);
  }
  auto [runner, layout] =
      place::load_reloadable(model.graph, options, model.context, place::open_api, proposers.companion());
  engine->runner = std::move(runner);
  const Proposer::Loader load_companion = layout ? layout->load_companion : nullptr;
  const bool on_gpu = std::exchange(layout, std::nullopt).has_value();
  if (options.context == 0) options.context = model.context;
  if (wrap) engine->runner = wrap(std::move(engine->runner));
  engine->jobs = jobs.get();
  if (const RunnerLimits& limits = engine->runner->limits(); limits.step_drafts > 0)
    engine->proposer = proposers.load(engine->jobs->tokenizer(), limits, options, load_companion);
  weights.verify_reads();
  // The kernels of every device, since a GPU may leave its experts to the CPU.
  const Digest identity = digest(sources_digest("").hex(), digest(model.graph, weights.digest()));
  engine->loop = std::make_unique<StepLoop>(*engine->runner, options, identity, engine->proposer.get(), system_memory,
                                            [&weights] { weights.verify_reads(); });
  engine->info = {files.name, model.family, engine->loop->context(), engine->runner->limits().vocabulary, on_gpu};
  return engine;
}

}  // namespace

Engine open_engine(const std::filesystem::path& model, const EngineOptions& options, const RunnerWrapper& wrap) {
  if (options.context < 0) fail("the context is {} tokens; give a positive number, or 0", options.context);
  Engine engine(load(open_model_files(model), options, wrap));
  trim_heap();  // of the vocabulary, as it was parsed
  return engine;
}

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options)
    : Engine(open_engine(model, options, nullptr)) {}
Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Reply Engine::generate(const Request& request) {
  impl_->weights->verify();
  auto [job, parser] = impl_->jobs->make(request, impl_->info.context, impl_->info.vocabulary);
  const auto prompt_tokens = static_cast<int>(job.prompt.size());
  std::vector<Token> stop_tokens = job.stop_tokens;
  Updates updates = impl_->loop->submit(std::move(job), digest(request.cache_tag));
  return Reply(std::make_unique<Reply::Impl>(std::move(updates), std::move(parser), impl_->jobs->tokenizer(),
                                             prompt_tokens, std::move(stop_tokens), request.logprobs.has_value()));
}

int Engine::count_tokens(const Request& request) const {
  return static_cast<int>(impl_->jobs->prompt(request).tokens.size());
}

Health Engine::health() const try {
  impl_->weights->verify();
  return impl_->loop->health();
} catch (const ModelChanged& error) {
  return {Health::State::stale, error.what()};
}

std::vector<Token> Engine::tokenize(std::string_view text) const { return impl_->jobs->tokenize(text); }
std::string Engine::detokenize(std::span<const Token> tokens) const { return impl_->jobs->tokenizer().decode(tokens); }
const ModelInfo& Engine::info() const { return impl_->info; }
Status Engine::status() const { return impl_->loop->status(); }
std::vector<Prefix> Engine::prefixes(size_t most) const { return impl_->loop->prefixes(most); }
void Engine::clear_cache() { impl_->loop->clear_cache(); }
void Engine::forget(std::string_view cache_tag) { impl_->loop->forget(digest(cache_tag)); }

}  // namespace hone
