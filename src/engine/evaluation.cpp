#include "engine/evaluation.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "base/fail.h"
#include "engine/quantized.h"
#include "graph/lone_sequence.h"
#include "graph/prediction.h"
#include "place/runner.h"
#include "text/text_settings.h"

namespace hone {
namespace {

class RunningMean {
 public:
  void add(double value) {
    const double offset = value - mean_;
    mean_ += offset / ++count_;
    squares_ += offset * (value - mean_);
  }
  [[nodiscard]] Estimate estimate() const { return {mean_, std::sqrt(squares_) / count_}; }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // of the distances from the mean
};

Prediction predict(std::span<const float> logits) {
  Prediction prediction(logits);
  if (!prediction.finite()) fail("the model's logits are not finite; download or convert it again");
  return prediction;
}

// A configuration with the text's tokens, and no weights yet.
struct Reader {
  Reader(const EvaluatedModel& configuration, std::string_view text) : options(configuration.options) {
    const ModelFiles files = open_model_files(configuration.model);
    model = build_quantized_model(files, options);
    if (model.pooler) fail("{} does not write text, so it has no perplexity", files.name);
    if (options.context == 0) options.context = model.context;
    const auto tokenizer = read_text_settings(files).tokenizer;
    tokens = tokenizer->encode(text);
    start = tokenizer->start_token();
    if (tokenizer->size() > vocabulary()) fail("{} has more tokens than embeddings", configuration.model.string());
  }
  [[nodiscard]] int vocabulary() const { return model.graph.nodes().back().width; }

  EngineOptions options;
  Model model;
  std::vector<Token> tokens;
  std::optional<Token> start;
};

// Each begins with the model's start token, if it has one, and has at least one token to predict.
std::vector<std::vector<Token>> cut_windows(std::span<const Token> tokens, std::optional<Token> start, size_t size) {
  std::vector<std::vector<Token>> windows;
  for (const Token token : tokens) {
    if (windows.empty() || windows.back().size() >= size) windows.emplace_back(start ? 1 : 0, start.value_or(0));
    windows.back().push_back(token);
  }
  std::erase_if(windows, [](const std::vector<Token>& window) { return window.size() < 2; });
  return windows;
}

class Scorer {
 public:
  Scorer(const Reader& subject, const std::optional<Reader>& base)
      : subject_(load_runner(subject.model.graph, subject.options)),
        base_(base ? load_runner(base->model.graph, base->options) : nullptr) {}

  void score(std::span<const Token> window, const std::function<void(size_t)>& on_scored) {
    Runner& other = base_ ? *base_ : *subject_;
    const int most = std::min(subject_->limits().step_outputs, other.limits().step_outputs);
    LoneSequence subject(*subject_, static_cast<int>(window.size()));
    LoneSequence base(other, static_cast<int>(window.size()));
    while (window.size() > 1) {
      const int length = std::min(most, static_cast<int>(window.size()) - 1);
      const auto logits = subject.feed(window.first(length), length);
      const auto base_logits = base_ ? base.feed(window.first(length), length) : logits;
      for (int i = 0; i < length; ++i) record(predict(logits[i]), base_logits[i], window[i + 1]);
      window = window.subspan(length);
      on_scored(length);
    }
  }

  void report(Evaluation& result) const {
    result.loss = loss_.estimate();
    if (base_) result.comparison = {base_loss_.estimate(), divergence_.estimate(), agreement_.estimate()};
  }

 private:
  void record(const Prediction& subject, std::span<const float> base_logits, Token actual) {
    loss_.add(-subject.log_probability(actual));
    if (!base_) return;
    const Prediction base = predict(base_logits);
    base_loss_.add(-base.log_probability(actual));
    divergence_.add(divergence(base, subject));
    agreement_.add(base.top_token() == subject.top_token() ? 1 : 0);
  }

  std::unique_ptr<Runner> subject_;
  std::unique_ptr<Runner> base_;
  RunningMean loss_;
  RunningMean base_loss_;
  RunningMean divergence_;
  RunningMean agreement_;
};

}  // namespace

Evaluation evaluate(const EvaluationTask& task, std::string_view text) {
  const Reader subject(task.subject, text);
  std::optional<Reader> base;
  Evaluation result{.window = subject.options.context};
  if (task.base) {
    base.emplace(*task.base, text);
    if (base->tokens != subject.tokens || base->vocabulary() != subject.vocabulary()) {
      fail("{} and {} have different vocabularies, so their predictions cannot be compared",
           task.subject.model.string(), task.base->model.string());
    }
    result.window = std::min(result.window, base->options.context);
  }
  if (result.window < 2) fail("a context of one token leaves nothing to predict; raise --ctx");

  const size_t length = std::min(subject.tokens.size(), task.max_tokens.value_or(subject.tokens.size()));
  const auto windows = cut_windows(std::span(subject.tokens).first(length), subject.start, result.window);
  for (const std::vector<Token>& window : windows) result.tokens += window.size() - 1;
  if (result.tokens == 0) fail("the text is too short to hold a prediction; give a longer one");

  Scorer scorer(subject, base);
  size_t done = 0;
  for (const std::vector<Token>& window : windows) {
    scorer.score(window, [&](size_t scored) {
      if (task.on_progress) task.on_progress(done += scored, result.tokens);
    });
  }
  scorer.report(result);
  return result;
}

}  // namespace hone
