#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/files.h"
#include "cli/download_bar.h"
#include "cli/model_arguments.h"
#include "cli/verb.h"
#include "engine/evaluation.h"
#include "text/characters.h"

namespace hone {
namespace {

std::string read_text(const std::string& path) {
  const std::string text = read_file(path);
  if (contains(text, {"\0", 1}) || !is_utf8(text)) fail("{} is not UTF-8 text; save it as UTF-8", path);
  return plain_text(text);
}

Estimate perplexity(Estimate loss) { return {std::exp(loss.mean), std::exp(loss.mean) * loss.error}; }

void print_json(const Evaluation& result) {
  nlohmann::ordered_json report{{"tokens", result.tokens}, {"window", result.window}};
  const auto put = [&](const std::string& name, Estimate estimate) {
    report[name] = estimate.mean;
    report[name + "_error"] = estimate.error;
  };
  put("perplexity", perplexity(result.loss));
  if (result.comparison) {
    put("base_perplexity", perplexity(result.comparison->base_loss));
    put("divergence", result.comparison->divergence);
    put("top_agreement", result.comparison->agreement);
  }
  fmt::print("{}\n", report.dump(2));
}

void print_evaluation(const Evaluation& result) {
  const auto row = [](std::string_view name, Estimate estimate, int digits, std::string_view unit) {
    fmt::print("{:<20}{:.{}f} ± {:.{}f}{}\n", name, estimate.mean, digits, estimate.error, digits, unit);
  };
  fmt::print("{:<20}{}, in windows of up to {}\n", "Tokens predicted", result.tokens, result.window);
  row("Perplexity", perplexity(result.loss), 4, "");
  if (!result.comparison) return;
  const auto& [base_loss, divergence, agreement] = *result.comparison;
  row("Base's perplexity", perplexity(base_loss), 4, "");
  row("Mean KL divergence", divergence, 6, " nats");
  row("Same top token", {100 * agreement.mean, 100 * agreement.error}, 2, " %");
}

// Overwrites one line, and clears it at the end.
void show_progress(size_t done, size_t total) {
  fmt::print(stderr, "\r\x1b[K{}", done < total ? fmt::format("{} of {} tokens", done, total) : "");
}

class Eval : public Verb {
 public:
  void declare(Arguments& arguments) override {
    model_.declare(arguments);
    arguments.text("--text", "FILE", text_, "What to predict, in UTF-8. It is cut into windows of --ctx").required =
        true;
    arguments.number("--max-tokens", task_.max_tokens, "Read only this much of the text", size_t{2});
    arguments.text("--base", "MODEL", base_name_, "Measure the divergence from this model, such as an unquantised one");
    arguments.choice<std::optional<CacheType>>(
        "--base-kv", base_cache_, "Measure the divergence from this cache type",
        {{"f32", CacheType::f32}, {"f16", CacheType::f16}, {"q8", CacheType::q8}});
    arguments.text("--base-device", "DEVICES", base_device_, "Measure the divergence from this device, such as cpu");
    arguments.json(json_);
  }

  int run() override {
    const std::string text = read_text(text_);
    const std::filesystem::path model = model_.resolve();
    task_.subject = {model, model_.options};
    if (!base_name_.empty() || base_cache_ || !base_device_.empty()) {
      task_.base = task_.subject;
      task_.base->options.cache = base_cache_.value_or(model_.options.cache);
      if (!base_device_.empty()) task_.base->options.device = base_device_;
      if (!base_name_.empty()) {
        task_.base->model = resolve_model(base_name_, download_bar());
        task_.base->options.quantize = Quantization::none;
      }
    }
    if (is_terminal(Stream::errors)) task_.on_progress = show_progress;
    (json_ ? print_json : print_evaluation)(evaluate(task_, text));
    return 0;
  }

 private:
  ModelArguments model_;
  EvaluationTask task_;
  std::string text_;
  std::string base_name_;
  std::string base_device_;
  std::optional<CacheType> base_cache_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_eval() { return std::make_unique<Eval>(); }

}  // namespace hone
