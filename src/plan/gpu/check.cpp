#include "plan/gpu/check.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "base/fail.h"
#include "base/numbers.h"
#include "graph/lone_sequence.h"
#include "graph/maxima.h"
#include "kernels/workbench.h"
#include "plan/gpu/oracle.h"
#include "plan/gpu/runner.h"

namespace hone::gpu {
namespace {

// Ragged, and past the end of a page.
constexpr int kPromptTokens = kPageTokens + 7;
constexpr int kProbeTokens = kPromptTokens + kFewTokens;

// A fault in one lane of 32 is off by 0.18, and rounding by a tenth of that. Real keys can be far harder to round.
double tolerance(const Node& node, int cache_bits) {
  return !std::holds_alternative<op::Attend>(node.op) ? 0.08 : cache_bits == 4 ? 0.5 : cache_bits == 8 ? 0.15 : 0.08;
}

class Checker {
 public:
  Checker(Program& program, std::span<const Family* const> families)
      : program_(program), runner_(program), sequence_(runner_, kProbeTokens), families_(families) {
    std::mt19937 random;
    tokens_.resize(kProbeTokens);
    for (const Node& node : program.graph().nodes()) {
      if (const auto* embed = std::get_if<op::Embed>(&node.op)) {
        for (Token& token : tokens_) token = static_cast<Token>(random() % embed->tokens());
      } else if (std::holds_alternative<op::Input>(node.op)) {
        input_width_ = node.width;
        inputs_ = normal_floats(kProbeTokens * input_width_, random);
      }
    }
    oracle_.emplace(program.graph(), tokens_, inputs_);
    find_needed();
  }

  std::optional<KernelFault> run() {
    const Options& options = program_.options();
    const auto step = [&](int tokens, int outputs, int drafted = 0) {
      tokens = std::min(tokens, options.step_tokens);
      if (!fault_) run_step(tokens, std::min({outputs, tokens, options.step_outputs}), std::min(drafted, tokens - 1));
    };
    step(kPromptTokens, kFewTokens + 3);
    step(6, 5, 3);
    step(1, 1);
    return fault_;
  }

 private:
  // The witnesses, and the rows that the oracle will compute them from: it can stop at those that every plan holds.
  void find_needed() {
    std::map<Value, size_t> holders;
    for (const Plan& plan : program_.plans().all) {
      std::set<Value> held;
      for (const auto* section : {&plan.body, &plan.head}) {
        for (const Stage& stage : *section) {
          for (const Held& result : stage.results) held.insert(result.value);
        }
      }
      for (const Value value : held) ++holders[value];
    }
    std::set<Value> computed;
    for (const Family* family : families_)
      computed.insert(family->stages[0]->witnesses.begin(), family->stages[0]->witnesses.end());
    needed_ = computed;
    while (!computed.empty()) {
      for (const Value input : program_.graph()[computed.extract(std::prev(computed.end())).value()].inputs) {
        needed_.insert(input);
        if (holders[input] < kPlanned.size()) computed.insert(input);
      }
    }
  }

  void run_step(int tokens, int outputs, int drafted) {
    Chunk chunk = sequence_.chunk(std::span(tokens_).subspan(position_, tokens), position_, outputs);
    chunk.rows = inputs_.data() + position_ * input_width_;
    chunk.drafted = drafted;
    position_ += tokens;
    program_.begin({&chunk, 1});
    std::vector<const Stage*> stages = program_.stages();
    const auto gives_needed = [&](const Stage* stage) {
      return std::ranges::any_of(stage->results, [&](const Held& held) { return needed_.contains(held.value); });
    };
    while (!stages.empty() && !gives_needed(stages.back())) stages.pop_back();

    std::vector<Launch> launches;
    for (const Stage* stage : stages) {
      if (stage->kernel) launches.push_back(program_.launch(*stage));
      if (stage->kernel && !gives_needed(stage)) continue;
      if (!launches.empty()) program_.device().run(std::exchange(launches, {}));
      stage->kernel ? learn(*stage) : program_.compute_on_host(*stage);
    }
    if (stages.size() == program_.stages().size()) compare_maxima(outputs);
    for (const Family* family : families_) {
      if (std::ranges::count(stages, family->stages[0]) > 0)
        compare(*family, family->kernel().target().rows == Count::tokens ? tokens : outputs);
    }
    if (drafted > 0) runner_.accept({&drafted, 1});
  }

  void learn(const Stage& stage) {
    for (const Held& held : stage.results) {
      const std::vector<float> rows = program_.download(stage, held);
      const size_t width = program_.graph()[held.value].width;
      const size_t stride = round_up<size_t>(width, 4);
      const auto count = static_cast<int>(rows.size() / stride);
      for (int row = 0; row < count; ++row)
        oracle_->learn(held.value, position_ - count + row, std::span(rows).subspan(row * stride, width));
    }
  }

  void compare_maxima(int outputs) {
    const size_t width = program_.graph().nodes().back().width;
    for (int row = 0; row < outputs && !program_.maxima(row).empty(); ++row) {
      const auto expected = maxima_of({program_.logits() + row * round_up<size_t>(width, 4), width});
      const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      if (!std::ranges::equal(program_.maxima(row), expected, same))
        fault_.emplace("the maxima of the logits are wrong; please report this");
    }
  }

  void compare(const Family& family, int rows) {
    for (const Value value : family.stages[0]->witnesses) {
      for (const int token : {position_ - 1, position_ - 1 - rows / 2}) {
        if (fault_ || !compared_.emplace(value, token).second) continue;
        const double error = oracle_->error(value, token);
        if (error <= tolerance(program_.graph()[value], program_.options().cache_bits)) continue;
        fault_.emplace(
            fmt::format("the kernel \"{}\", for {}, or one next to it, is off by {:.2g} at node {}; please report this",
                        family.kernel().name(), name_of(family.kernel().target().workload), error, value),
            program_.modules().source(family.kernel().code(family.settings)));
      }
    }
  }

  Program& program_;
  ProgramRunner runner_;
  LoneSequence sequence_;
  std::span<const Family* const> families_;
  std::vector<Token> tokens_;
  std::vector<float> inputs_;
  size_t input_width_ = 0;
  std::optional<Oracle> oracle_;
  std::set<Value> needed_;
  std::set<std::pair<Value, int>> compared_;
  int position_ = 0;
  std::optional<KernelFault> fault_;
};

}  // namespace

std::optional<KernelFault> check(Program& program, std::span<const Family* const> families) {
  return Checker(program, families).run();
}

std::unique_ptr<Program> load_program(std::shared_ptr<Device> device, Graph graph, Options options) {
  auto program = std::make_unique<Program>(std::move(device), std::move(graph), std::move(options));
  std::vector<const Family*> unchecked;
  for (const auto& [name, family] : program->families()) {
    if (family.binary->trust != Binary::Trust::checked) unchecked.push_back(&family);
  }
  if (unchecked.empty()) return program;
  if (auto fault = check(*program, unchecked)) throw KernelFault(std::move(*fault));
  for (const Family* family : unchecked) program->modules().trust(*family->binary);
  return program;
}

}  // namespace hone::gpu
