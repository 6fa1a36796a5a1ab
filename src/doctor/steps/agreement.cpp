// A GPU's predictions against the CPU's, and the CPU's against the reference operators'.

#include "doctor/steps/agreement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "base/log.h"
#include "base/numbers.h"
#include "doctor/steps/steps.h"
#include "graph/lone_sequence.h"
#include "graph/prediction.h"
#include "graph/reference_runner.h"
#include "graph/samples.h"

namespace hone::doctor {
namespace {

// Twice what lies between llama.cpp and ik_llama.cpp on this model: see docs/quality.md.
constexpr double kMostDivergence = 2 * 0.0158;
constexpr double kMostOtherTops = 2 * 0.11;

constexpr size_t kWindow = 512;

// Tokens in each step, over and over. The first 24 take each of a GPU's three plans.
constexpr std::array<size_t, 11> kStepSizes{18, 3, 1, 1, 1, 64, 1, 1, 1, 8, 1};
constexpr double kLeastTokens = 24;

// For as many of the tokens as there is time for, and at least `least`.
Logits read_tokens(Runner& runner, std::span<const Token> tokens, double seconds, double least = kLeastTokens) {
  const Deadline deadline(seconds);
  LoneSequence sequence(runner, kWindow);
  Logits logits;
  for (size_t step = 0; logits.size() < tokens.size(); ++step) {
    const auto done = static_cast<double>(logits.size());
    const double affordable = std::max(least - done, done > 0 ? done * deadline.left() / deadline.spent() : 0);
    if (affordable < 1) break;
    const size_t count = std::min(
        {kStepSizes[step % kStepSizes.size()], tokens.size() - logits.size(), static_cast<size_t>(affordable)});
    for (const std::span<float> row : sequence.feed(tokens.subspan(logits.size(), count), static_cast<int>(count))) {
      logits.emplace_back(row.begin(), row.end());
    }
  }
  return logits;
}

struct Baseline {
  std::string name;
  Logits logits;
};

// The reference is slow, so it gets through few tokens.
Baseline read_baseline(const Context& context, const ModelSize& size, const Graph& graph,
                       std::span<const Token> tokens) {
  const double seconds = context.deadline.left() / 2;
  try {
    const bool fits = size.miniature || Backend().fit().experts >= size.experts;
    if (context.backend.gpu() && fits) return {"the CPU", read_tokens(*Backend().load(graph), tokens, seconds)};
  } catch (const Error& error) {
    logger().warn("the CPU cannot be the baseline: {}", error.what());
  }
  if (!size.miniature && host_room() < kGiB) throw Skipped("the reference operators need 1 GiB of memory to spare");
  ReferenceRunner reference(graph);
  return {"the reference", read_tokens(reference, tokens, seconds, context.backend.gpu() ? kLeastTokens : 6)};
}

}  // namespace

Distance distance_from(const Logits& base, const Logits& subject) {
  Distance distance;
  const auto count = static_cast<double>(subject.size());
  for (size_t position = 0; position < subject.size(); ++position) {
    const Prediction expected(base[position]);
    const Prediction actual(subject[position]);
    if (!actual.finite()) fail("the logits at position {} are not finite", position);
    distance.divergence += divergence(expected, actual) / count;
    distance.other_tops += expected.top_token() != actual.top_token() ? 1 / count : 0;
  }
  const double slack = std::sqrt(kWindow / count);  // a mean of fewer tokens scatters more
  distance.agrees = distance.divergence <= slack * kMostDivergence && distance.other_tops <= slack * kMostOtherTops;
  return distance;
}

Outcome measure_agreement(const Context& context) {
  const ModelSize size = context.backend.fit();
  const Graph graph = benchmark_graph(size);
  std::mt19937 random;
  std::vector<Token> tokens = random_tokens(kWindow, graph.nodes().back().width, random);

  const Baseline base = read_baseline(context, size, graph, tokens);
  tokens.resize(base.logits.size());
  const std::unique_ptr<Runner> runner = context.backend.load(graph);
  const Logits logits = read_tokens(*runner, tokens, std::max(context.deadline.left(), 2.0));

  const auto [mean, other_tops, agrees] = distance_from(base.logits, logits);
  Outcome outcome{agrees ? Result::ok : Result::failed,
                  fmt::format("KL divergence {:.4f} from {}, and another top token at {:.1f}% of {} positions; {}",
                              mean, base.name, 100 * other_tops, logits.size(), size.describe()),
                  figures_of(size, graph)};
  outcome.figures.update(
      {{"base", base.name}, {"tokens", logits.size()}, {"divergence", mean}, {"top_agreement", 1 - other_tops}});
  return outcome;
}

}  // namespace hone::doctor
