// hone_logits MODEL RUNNER STEP OUTPUTS [THREADS DEVICE CONTEXT] < token ids > float32 logits
//
// Feeds the tokens STEP at a time, and writes the logits of the last OUTPUTS. RUNNER is "reference", or the cache
// type of the real one. With "predictor", it writes instead the logits of the prediction layer's next OUTPUTS guesses
// after every STEP tokens.
#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <map>

#include "base/console.h"
#include "engine/speculative/mtp_layer.h"
#include "graph/lone_sequence.h"
#include "graph/reference_runner.h"
#include "hone/error.h"
#include "models/model.h"
#include "place/runner.h"

namespace hone {
namespace {

std::unique_ptr<Runner> make_runner(const Model& model, const std::string& name,
                                    EngineOptions options = {.device = "cpu"}) {
  if (name == "reference") return std::make_unique<ReferenceRunner>(model.graph);
  using enum CacheType;
  const std::map<std::string, CacheType> caches{
      {"auto", automatic}, {"f32", f32}, {"f16", f16}, {"q8", q8}, {"q4", q4}};
  if (options.context == 0) options.context = model.context;
  options.cache = caches.at(name);
  options.tuning = Tuning::off;
  return load_runner(model.graph, options);
}

void write_logits(Runner& runner, std::span<const Token> tokens, int step, int outputs) {
  LoneSequence sequence(runner);
  while (!tokens.empty()) {
    const int left = static_cast<int>(tokens.size());
    const int silent = std::max(left - outputs, 0);
    const int length = std::min({step, left, runner.limits().step_tokens, silent + runner.limits().step_outputs});
    for (const std::span<float> row : sequence.feed(tokens.first(length), std::max(length - silent, 0))) {
      std::fwrite(row.data(), sizeof(float), row.size(), stdout);
    }
    tokens = tokens.subspan(length);
  }
}

// Writes all the logits that pass through it.
struct Tee final : Runner {
  explicit Tee(std::unique_ptr<Runner> inner) : inner(std::move(inner)) {
    layout_ = this->inner->state_layout();
    limits_ = this->inner->limits();
  }
  [[nodiscard]] std::span<const float> hidden(int output) const override { return inner->hidden(output); }
  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    const auto logits = inner->run(chunks);
    for (const std::span<float> row : logits) std::fwrite(row.data(), sizeof(float), row.size(), stdout);
    return logits;
  }
  std::unique_ptr<Runner> inner;
};

void write_guesses(const ModelFiles& files, std::span<const Token> tokens, size_t step, int guesses) {
  Model model = build_model(files);
  model.graph.keep_hidden();
  const auto runner = make_runner(model, "f32");
  Predictor predictor = build_predictor(files).value();
  MtpLayer layer(predictor.input, std::make_unique<Tee>(make_runner({.graph = predictor.graph}, "f32")));
  LoneSequence sequence(*runner);
  const auto context = layer.make_context();
  for (size_t at = 1; at < tokens.size(); ++at) {
    sequence.feed(tokens.subspan(at - 1, 1), 1);
    layer.note(*context, runner->hidden(0), tokens[at]);
    for (int guess = 0; guess < guesses && at % step == 0; ++guess)
      layer.propose(std::array{Proposer::Input{context.get()}});
  }
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) try {
  hone::prepare_console();
  if (argc != 5 && argc != 8)
    throw hone::Error("usage: hone_logits MODEL RUNNER STEP OUTPUTS [THREADS DEVICE CONTEXT] < tokens > logits");
  const hone::ModelFiles files = hone::open_model_files(argv[1]);
  const std::vector<hone::Token> tokens(std::istream_iterator<hone::Token>(std::cin), {});
  const std::string runner = argv[2];
  if (runner == "predictor") {
    hone::write_guesses(files, tokens, std::stoi(argv[3]), std::stoi(argv[4]));
  } else {
    hone::EngineOptions options{.device = "cpu"};
    if (argc == 8) options = {.threads = std::stoi(argv[5]), .context = std::stoi(argv[7]), .device = argv[6]};
    hone::write_logits(*hone::make_runner(hone::build_model(files, options), runner, options), tokens,
                       std::stoi(argv[3]), std::stoi(argv[4]));
  }
} catch (const hone::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
