#include "backend/gpu/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "backend/gpu/oracle.h"
#include "backend/gpu/runner.h"
#include "base/numbers.h"
#include "graph/maxima.h"

namespace hone::gpu {
namespace {

// A fault in one lane of 32 is off by 0.18. The oracle rounds inputs as the device does, but not the softmax weights
// of a quantised cache or the experts' hidden rows, which a sum or a norm may hold. The recurrences round nothing.
double tolerance(const Node& node, int cache_bits) {
  if (node.state() && !node.state()->paged()) return 0.005;
  const auto* map = std::get_if<op::Elementwise>(&node.op);
  return node.is<op::Matmul>() || (map != nullptr && map->expression.linear()) || (node.state() && cache_bits > 8)
             ? 0.05
             : 0.08;
}

// How many rows of a stage's results belong to a part.
int rows_of(const Probe::Part& part, const Stage& stage) {
  return stage.kernel->target().rows == Count::tokens ? part.tokens : part.outputs;
}

bool has_new_chains(const Program& program) {
  return std::ranges::any_of(program.chains(),
                             [](const auto& entry) { return entry.second.binary->trust != Trust::checked; });
}

class Checker {
 public:
  Checker(Program& program, std::span<const CompiledKernel* const> kernels)
      : program_(program), runner_(program), probe_(program, runner_), kernels_(kernels) {
    oracles_.reserve(probe_.sequences().size());
    for (const Probe::Sequence& sequence : probe_.sequences())
      oracles_.emplace_back(program, sequence, oracles_.empty() ? nullptr : oracles_.data());
    find_needed();
  }

  void run() {
    std::vector<std::vector<uint32_t>> results;
    for_each_batch([&](const Probe::Batch& batch, std::span<const Stage* const> stages) {
      run_apart(batch, stages);
      compare(batch, stages);
      results.push_back(result_bits(*stages.back()));
    });

    // The same again as the runner does it, which must change no bit.
    std::map<StepShape, Submissions> steps;
    auto expected = results.begin();
    for_each_batch([&](const Probe::Batch& /*batch*/, std::span<const Stage* const> stages) {
      const bool whole = stages.size() == program_.stages().size();
      Submissions& step =
          steps.try_emplace(program_.tables().shape(), whole ? program_.prepare_step() : program_.prepare(stages))
              .first->second;
      const int tokens = program_.counts()[Count::tokens];
      const bool replayed = tokens <= kRecordedTokens && program_.device().properties().features.recordings;
      if (replayed) step.record();
      step.run();
      if (result_bits(*stages.back()) == *expected++) return;
      throw KernelFault(fmt::format("a step for {} gives other results {} than launch by launch; please report this",
                                    name_of(workload_of(tokens)), replayed ? "in a replay" : "in one run"));
    });
  }

 private:
  // The values to check, and those that the oracle computes them from. It goes back only as far as values that every
  // plan holds in a buffer.
  void find_needed() {
    std::map<Value, size_t> holders;
    for (const Plan& plan : program_.plans().all) {
      std::set<Value> held;
      for (const Stage& stage : plan.launches) {
        for (const Held& result : stage.results) held.insert(result.value);
      }
      for (const Value value : held) ++holders[value];
    }
    std::set<Value> computed;
    for (const CompiledKernel* compiled : kernels_)
      computed.insert(compiled->stages[0]->checked_values.begin(), compiled->stages[0]->checked_values.end());
    needed_ = computed;
    if (has_new_chains(program_)) needed_.insert(program_.graph().size() - 1);
    while (!computed.empty()) {
      for (const Value input : program_.graph()[computed.extract(std::prev(computed.end())).value()].inputs) {
        needed_.insert(input);
        if (holders[input] < kPlanned.size()) computed.insert(input);
      }
    }
  }

  [[nodiscard]] bool gives_needed(const Stage& stage) const {
    return std::ranges::any_of(stage.results, [&](const Held& held) { return needed_.contains(held.value); });
  }

  // Starts from empty state. Calls `run` for each batch, with its stages up to the last that is needed.
  template <class Run>
  void for_each_batch(const Run& run) {
    probe_.reset();
    for (const Probe::Batch& batch : probe_.batches()) {
      probe_.begin(batch);
      std::vector<const Stage*> stages = program_.stages();
      while (!stages.empty() && !gives_needed(*stages.back())) stages.pop_back();
      if (stages.empty()) continue;
      run(batch, stages);
      std::vector<int> accepted;
      for (const Probe::Part& part : batch.parts) accepted.push_back(part.drafted);
      if (program_.counts()[Count::drafts] > 0) runner_.accept(accepted);
    }
  }

  // Gives each launch a submission of its own, and splits each kernel's first launch into several.
  void run_apart(const Probe::Batch& batch, std::span<const Stage* const> stages) {
    std::set<const Module*> seen;
    const auto alter = [&](Work& work) {
      work.load = std::max(work.load, seen.insert(work.module).second ? 3.9 : 1.0);
    };
    std::vector<const Stage*> waiting;
    for (const Stage* stage : stages) {
      waiting.push_back(stage);
      if (!gives_needed(*stage)) continue;
      program_.prepare(std::exchange(waiting, {}), alter).run();
      learn(batch, *stage);
    }
  }

  void learn(const Probe::Batch& batch, const Stage& stage) {
    for (int end = 0; const Probe::Part& part : batch.parts) {
      end += rows_of(part, stage);
      const int count = std::min(rows_of(part, stage), probe_.sequences()[part.sequence].repeats ? 1 : part.tokens);
      for (const Held& held : stage.results) {
        const std::vector<float> rows = program_.download(stage, held, end - count, count);
        const size_t width = program_.graph()[held.value].width;
        for (int row = 0; row < count; ++row) {
          oracles_[part.sequence].learn(held.value, part.end - count + row,
                                        std::span(rows).subspan(row * width, width));
        }
      }
    }
  }

  [[nodiscard]] std::vector<uint32_t> result_bits(const Stage& stage) const {
    std::vector<uint32_t> bits;
    for (const Held& held : stage.results) {
      for (const float value : program_.download(stage, held, 0, program_.counts()[stage.kernel->target().rows]))
        bits.push_back(std::bit_cast<uint32_t>(value));
    }
    return bits;
  }

  // The reference is slow, so a stateless node is compared only in its kernel's first step.
  void compare(const Probe::Batch& batch, std::span<const Stage* const> stages) {
    std::set<Value> compared;
    for (const Stage* stage : stages) {
      const auto compiled = std::ranges::find(kernels_, stage, [](const CompiledKernel* f) { return f->stages[0]; });
      if (compiled == kernels_.end()) continue;
      const bool first = ran_.insert(*compiled).second;
      for (const Value value : stage->checked_values) {
        if ((first || program_.graph()[value].state()) && compared.insert(value).second)
          compare(batch, **compiled, value);
      }
    }
    if (stages.size() == program_.stages().size()) compare_maxima();
  }

  void compare(const Probe::Batch& batch, const CompiledKernel& compiled, Value value) {
    const Node& node = program_.graph()[value];
    for (const Probe::Part& part : batch.parts) {
      const int rows = rows_of(part, *compiled.stages[0]);
      const bool repeats = probe_.sequences()[part.sequence].repeats;
      if (rows == 0 || (repeats && node.state())) continue;
      std::vector tokens{part.end - 1};
      if (rows >= kFewTokens && !repeats) tokens.push_back(part.end - 1 - rows / 2);
      for (const int token : tokens) {
        const double error = oracles_[part.sequence].error(value, token, compiled.kernel().target());
        if (error <= tolerance(node, program_.options().cache_bits)) continue;
        throw KernelFault(
            fmt::format("the kernel \"{}\", for {}, or one next to it, is off by {:.2g} at node {}; please report this",
                        compiled.kernel().name(), name_of(compiled.kernel().target().workload), error, value),
            program_.modules().source(compiled.kernel().code(compiled.settings)));
      }
    }
  }

  void compare_maxima() const {
    const size_t width = program_.graph().nodes().back().width;
    for (int row = 0; row < program_.counts()[Count::outputs] && !program_.maxima(row).empty(); ++row) {
      const auto expected = maxima_of({program_.logits() + row * round_up<size_t>(width, 4), width});
      const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      if (!std::ranges::equal(program_.maxima(row), expected, same))
        throw KernelFault("the maxima of the logits are wrong; please report this");
    }
  }

  Program& program_;
  ProgramRunner runner_;
  Probe probe_;
  std::span<const CompiledKernel* const> kernels_;
  std::vector<Oracle> oracles_;  // [sequence]
  std::set<Value> needed_;
  std::set<const CompiledKernel*> ran_;
};

}  // namespace

void check(Program& program, std::span<const CompiledKernel* const> kernels) { Checker(program, kernels).run(); }

std::unique_ptr<Program> load_program(std::shared_ptr<Device> device, const Graph& graph, Options options) {
  auto program = std::make_unique<Program>(std::move(device), graph, std::move(options));
  std::vector<const CompiledKernel*> unchecked;
  for (const auto& [name, compiled] : program->kernels()) {
    if (compiled.binary->trust != Trust::checked) unchecked.push_back(&compiled);
  }
  if (unchecked.empty() && !has_new_chains(*program)) return program;
  check(*program, unchecked);
  for (const CompiledKernel* compiled : unchecked) program->modules().trust(*compiled->binary);
  for (const auto& [first, chain] : program->chains()) program->modules().trust(*chain.binary);
  return program;
}

}  // namespace hone::gpu
