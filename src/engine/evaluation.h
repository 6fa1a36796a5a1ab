#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "hone/options.h"

namespace hone {

struct EvaluatedModel {
  std::filesystem::path model;
  EngineOptions options;
};

// A mean over tokens, and its standard error as if they were independent.
struct Estimate {
  double mean = 0;
  double error = 0;
};

struct Evaluation {
  struct Comparison {
    Estimate base_loss;
    Estimate divergence;  // KL(base || subject), in nats
    Estimate agreement;   // the fraction of positions with the same top token
  };

  size_t tokens = 0;  // predicted: all but the first of each window
  int window = 0;
  Estimate loss;  // nats a token; its exponential is the perplexity
  std::optional<Comparison> comparison;
};

struct EvaluationTask {
  EvaluatedModel subject;
  std::optional<EvaluatedModel> base;  // loaded beside the subject
  std::optional<size_t> max_tokens;    // of the text
  std::function<void(size_t done, size_t total)> on_progress;
};

// Cuts the text into windows as long as the context, each run from an empty KV cache, and scores every prediction.
Evaluation evaluate(const EvaluationTask& task, std::string_view text);

}  // namespace hone
