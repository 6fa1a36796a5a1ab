#include "doctor/operators/run.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "backend/cpu/load.h"
#include "backend/gpu/check.h"
#include "backend/gpu/runner.h"
#include "base/fail.h"
#include "doctor/operators/sequence.h"
#include "graph/reference_runner.h"
#include "graph/samples.h"
#include "place/runner.h"

namespace hone::doctor {
namespace {

constexpr int kStepTokens = 512;

struct ComputedRow {
  int step = 0;
  int sequence = 0;
  int position = 0;
  std::vector<float> values;
};

// A case's steps, run on one runner.
class CaseRun {
 public:
  // It keeps the rows of as many of each chunk's last tokens as `step_outputs` allows. If `drafting`, a chunk of a few
  // tokens comes as right drafts and then a wrong one, which must leave no trace.
  CaseRun(Runner& runner, const OperatorCase& test, int step_outputs, bool drafting)
      : runner_(runner), test_(test), step_outputs_(step_outputs), drafting_(drafting) {
    for (int step = 0; step < std::ssize(test.steps); ++step) run(step);
  }

  [[nodiscard]] const std::vector<ComputedRow>& rows() const { return rows_; }
  [[nodiscard]] std::span<const Token> tokens_until(const ComputedRow& row) const {
    return sequences_[row.sequence].tokens().first(row.position + 1);
  }

 private:
  void run(int step) {
    const std::vector<int>& counts = test_.steps[step];
    const auto width = static_cast<int>(counts.size());
    while (std::ssize(sequences_) < width) sequences_.emplace_back(runner_, test_.depth, random_);

    std::vector<Chunk> chunks;
    std::vector<int> accepted;
    std::vector<std::optional<ComputedRow>> outputs;  // none for a wrong draft
    int room = drafting_ ? runner_.limits().step_drafts : 0;
    for (int i = 0; i < width; ++i) {
      const int count = counts[i];
      if (count == 0) continue;
      const int kept = std::min(count, step_outputs_ / width);
      const bool drafted = count > 1 && count <= room && kept == count && width * 2 * count < 64;
      const int end = chunks.emplace_back(sequences_[i].extend(count, kept, drafted)).position + count;
      chunks.back().is_image = test_.looks_ahead;
      accepted.push_back(drafted ? count - 1 : 0);
      for (int position = end - kept; position < end; ++position) outputs.emplace_back(ComputedRow{step, i, position});
      if (drafted) outputs.emplace_back();
      room -= chunks.back().drafted;
    }

    const auto results = runner_.run(chunks);
    if (results.size() != outputs.size()) fail("a step gave {} rows, not {}", results.size(), outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (outputs[i]) rows_.emplace_back(*outputs[i]).values.assign(results[i].begin(), results[i].end());
    }
    if (std::ranges::any_of(chunks, &Chunk::drafted)) runner_.accept(accepted);
  }

  Runner& runner_;
  const OperatorCase& test_;
  int step_outputs_;
  bool drafting_;
  std::mt19937 random_;
  std::deque<RandomSequence> sequences_;
  std::vector<ComputedRow> rows_;
};

std::vector<ComputedRow> expected_rows(const OperatorCase& test, const Graph& graph, const CaseRun& actual,
                                       int outputs) {
  if (!test.expected) {
    ReferenceRunner reference(graph, kStepTokens, outputs);
    return CaseRun(reference, test, outputs, /*drafting=*/false).rows();
  }
  std::vector<ComputedRow> rows = actual.rows();
  for (ComputedRow& row : rows) row.values = test.expected(actual.tokens_until(row));
  return rows;
}

std::unique_ptr<Runner> load_on_cpu(const Graph& graph, int bits, int threads) {
  using enum CacheType;
  const CacheType cache = bits == 32 ? f32 : bits == 16 ? f16 : bits == 8 ? q8 : q4;
  return cpu::load_runner(graph, {.threads = threads, .cache = cache, .tuning = Tuning::off},
                          std::span(usable_tiers()).first(1));
}

// By these limits a prompt uploads all that it can, and the CPU and the bus divide other steps' misses.
gpu::CachedExperts cached_experts(const Graph& graph, int slots) {
  gpu::CachedExperts cached{.slots = slots, .upload_slots = 2, .cpu = {1e9, 1e6, 1e6}, .bus_bytes = 1e9};
  for (Value value = 0; value < graph.size(); ++value) {
    const auto* experts = std::get_if<op::Moe>(&graph[value].op);
    if (experts == nullptr) continue;
    cached.layers.push_back(value);
    cached.experts = std::max(cached.experts, experts->up.count);
  }
  return cached;
}

}  // namespace

Deviation run_case(const OperatorCase& test, const std::shared_ptr<gpu::Device>& device, int threads) {
  RandomGraph builder(test.depth > 0 ? kDeepVocabulary : RandomGraph::kVocabulary);
  test.build(builder);
  Graph& graph = builder.graph;
  const auto keeps = [](const Node& node) { return std::holds_alternative<op::KeepOutputs>(node.op); };
  if (std::ranges::none_of(graph.nodes(), keeps)) {
    graph.add(op::KeepOutputs{}, {static_cast<Value>(graph.nodes().size()) - 1});
  }

  gpu::Options options{test.cache_bits, Tuning::off, threads, kStepTokens, kStepTokens};
  if (test.cached_experts) options.cached = cached_experts(graph, *test.cached_experts);
  const auto program = device ? gpu::load_program(device, graph, options) : nullptr;
  const auto runner =
      program ? std::make_unique<gpu::ProgramRunner>(*program) : load_on_cpu(graph, test.cache_bits, threads);
  const int outputs = runner->limits().step_outputs;
  const CaseRun actual(*runner, test, outputs, /*drafting=*/!test.looks_ahead);
  const std::vector<ComputedRow> expected = expected_rows(test, graph, actual, outputs);

  Deviation worst{.tolerance = test.tolerance};
  for (size_t i = 0; i < expected.size(); ++i) {
    const ComputedRow& row = expected[i];
    RelativeError difference;
    difference.add(actual.rows()[i].values, row.values);
    const double error = std::isnan(difference.value()) ? HUGE_VAL : difference.value();
    if (i > 0 && error <= worst.error) continue;
    worst.error = error;
    worst.where = fmt::format("position {} of sequence {}, in a step of {} tokens", row.position, row.sequence,
                              fmt::join(test.steps[row.step], " + "));
  }
  if (program && !worst.passed()) worst.source = program->explain();
  return worst;
}

}  // namespace hone::doctor
