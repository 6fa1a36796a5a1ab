#include "doctor/operators/run.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/fail.h"
#include "graph/lone_sequence.h"
#include "graph/reference_runner.h"
#include "kernels/workbench.h"
#include "plan/gpu/load.h"
#include "plan/load.h"

namespace hone::doctor {
namespace {

constexpr int kStepTokens = 512;
constexpr int kThreads = 2;

struct Row {
  int step = 0;
  int sequence = 0;
  int position = 0;
  std::vector<float> values;
};

// The rows of as many of each chunk's last tokens as `step_outputs` allows. If `drafting`, a chunk of a few
// tokens comes as right guesses and then a wrong one, which must leave no trace.
std::vector<Row> run_steps(Runner& runner, const Steps& steps, int step_outputs, bool drafting = false) {
  std::mt19937 random;
  std::deque<LoneSequence> sequences;
  std::vector<int> positions;
  std::vector<Row> rows;
  for (int step = 0; step < std::ssize(steps); ++step) {
    const size_t first_row = rows.size();
    std::deque<std::vector<Token>> tokens;
    std::vector<Chunk> chunks;
    std::vector<int> accepted;
    std::vector<size_t> wrong;  // among the outputs
    int room = drafting ? runner.limits().step_drafts : 0;
    for (int i = 0; i < std::ssize(steps[step]); ++i) {
      if (i == std::ssize(sequences)) {
        sequences.emplace_back(runner, 1024);
        positions.push_back(0);
      }
      const int count = steps[step][i];
      if (count == 0) continue;
      for (Token& token : tokens.emplace_back(count)) token = static_cast<Token>(random() % Sketch::kVocabulary);
      const int outputs = std::min<int>(count, step_outputs / static_cast<int>(steps[step].size()));
      const bool drafts = count > 1 && count <= room && outputs == count && steps[step].size() * 2 * count < 64;
      if (drafts) {
        tokens.back().push_back(0);
        wrong.push_back(rows.size() - first_row + wrong.size() + outputs);
        room -= count;
      }
      chunks.push_back(sequences[i].chunk(tokens.back(), positions[i], outputs + (drafts ? 1 : 0)));
      chunks.back().drafted = drafts ? count : 0;
      accepted.push_back(drafts ? count - 1 : 0);
      positions[i] += count;
      for (int position = positions[i] - outputs; position < positions[i]; ++position)
        rows.push_back({step, i, position});
    }
    std::vector<std::span<float>> results;
    for (size_t output = 0; const std::span<float> result : runner.run(chunks)) {
      if (std::ranges::count(wrong, output++) == 0) results.push_back(result);
    }
    if (results.size() != rows.size() - first_row) {
      fail("a step gave {} rows, not {}", results.size(), rows.size() - first_row);
    }
    for (size_t i = 0; i < results.size(); ++i) rows[first_row + i].values.assign(results[i].begin(), results[i].end());
    if (!wrong.empty()) runner.accept(accepted);
  }
  return rows;
}

std::unique_ptr<Runner> load_on_cpu(const Graph& graph, int bits) {
  using enum CacheType;
  const CacheType cache = bits == 32 ? f32 : bits == 16 ? f16 : bits == 8 ? q8 : q4;
  return load_runner(graph, {.threads = kThreads, .cache = cache, .tuning = Tuning::off}, usable_tiers());
}

}  // namespace

Deviation run_case(const OperatorCase& test, const std::shared_ptr<gpu::Device>& device) {
  Sketch sketch;
  test.draw(sketch);
  Graph& graph = sketch.graph;
  const auto keeps = [](const Node& node) { return std::holds_alternative<op::KeepOutputs>(node.op); };
  if (std::ranges::none_of(graph.nodes(), keeps)) {
    graph.add(op::KeepOutputs{}, {static_cast<Value>(graph.nodes().size()) - 1});
  }

  const gpu::Options options{test.cache_bits, Tuning::off, kThreads, kStepTokens, kStepTokens};
  const auto runner = device ? gpu::load_runner(device, graph, options) : load_on_cpu(graph, test.cache_bits);
  const int outputs = runner->limits().step_outputs;
  const std::vector<Row> actual = run_steps(*runner, test.steps, outputs, /*drafting=*/true);
  ReferenceRunner reference(graph, kStepTokens, outputs);
  const std::vector<Row> expected = run_steps(reference, test.steps, outputs);

  Deviation worst{.tolerance = test.tolerance};
  for (size_t i = 0; i < expected.size(); ++i) {
    const Row& row = expected[i];
    RelativeError difference;
    difference.add(actual[i].values, row.values);
    const double error = std::isnan(difference.value()) ? HUGE_VAL : difference.value();
    if (i > 0 && error <= worst.error) continue;
    worst.error = error;
    worst.where = fmt::format("position {} of sequence {}, in a step of {} tokens", row.position, row.sequence,
                              fmt::join(test.steps[row.step], " + "));
  }
  return worst;
}

}  // namespace hone::doctor
