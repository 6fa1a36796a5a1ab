#include "backend/gpu/testbed.h"

#include <algorithm>
#include <random>

#include "backend/gpu/check.h"
#include "base/numbers.h"
#include "graph/samples.h"
#include "tune/race.h"

namespace hone::gpu {
namespace {

constexpr int kTypicalFew = 4;
constexpr int kTypicalBatch = 48;

int depth_within(const Runner& runner, const Properties& device, int most) {
  const size_t pages = *runner.limits().state_room / 2 / std::max<size_t>(runner.state_layout().page_bytes, 1);
  return static_cast<int>(std::clamp<size_t>(pages * kPageTokens, kPageTokens, device.software ? 512 : most));
}

}  // namespace

ProgramTestbed::ProgramTestbed(std::shared_ptr<Device> device, const Graph& graph, Options options, int depth)
    : program_(load_program(std::move(device), graph, std::move(options))),
      limits_(measure_limits(program_->device())),
      runner_(*program_),
      depth_(depth_within(runner_, program_->device().properties(), depth)),
      sequence_(runner_, depth_ + program_->options().step_tokens) {
  std::mt19937 random;
  tokens_ = random_tokens(program_->options().step_tokens, std::max(program_->graph().tokens(), 1), random);
  inputs_ = normal_floats(tokens_.size() * program_->graph().input_width(), random);
  sequence_.fill_depth(tokens_, inputs_.data());
}

std::vector<KernelUse> ProgramTestbed::uses() const {
  std::vector<KernelUse> uses;
  for (const auto& [name, compiled] : program_->kernels()) {
    const Target& target = compiled.kernel().target();
    // A chunk has few outputs, if any.
    if (target.rows == Count::tokens || (target.rows == Count::outputs && target.workload != Workload::chunk))
      uses.push_back({&compiled.kernel(), static_cast<int>(compiled.stages.size())});
  }
  return uses;
}

int ProgramTestbed::rows_of(const Kernel& kernel) const {
  const Workload workload = kernel.target().workload;
  const int most =
      kernel.target().rows == Count::tokens ? program_->options().step_tokens : program_->options().step_outputs;
  return std::min(most, PerWorkload<int>{{1, kTypicalFew, kTypicalBatch, most}}[workload]);
}

double ProgramTestbed::least_seconds(const Tunable& kernel, Workload /*workload*/) {
  const auto& own = static_cast<const Kernel&>(kernel);
  return limits_.least_seconds(own.cost(rows_of(own), depth_));
}

// Measured, since small launches take far longer than their work does.
double ProgramTestbed::step_seconds(const KernelUse& use, Workload step) {
  if (use.kernel->workloads()[0] != step) return 0;
  const Settings settings = program_->kernels().at(use.kernel->name()).settings;
  return use.calls * timers(*use.kernel, step, {&settings, 1})[0]();
}

void ProgramTestbed::begin_step(const Kernel& kernel) {
  const int rows = rows_of(kernel);
  const int outputs =
      kernel.target().workload == Workload::chunk ? 1 : std::min(rows, program_->options().step_outputs);
  Chunk chunk = sequence_.chunk(std::span(tokens_).first(rows), depth_, outputs);
  chunk.rows = inputs_.data();
  program_->begin({&chunk, 1});
}

bool ProgramTestbed::passes(CompiledKernel& compiled, Binary& binary) {
  if (binary.trust == Trust::none) {
    // A default must stay usable, even if the tuner is killed just now.
    if (compiled.settings != compiled.kernel().defaults(compiled.kernel().target().workload))
      program_->modules().suspect(binary);
    try {
      check(*program_, std::array<const CompiledKernel*, 1>{&compiled});
      program_->modules().trust(binary);
    } catch (const KernelFault&) {
      binary.trust = Trust::broken;
    }
  }
  return binary.trust == Trust::checked;
}

std::vector<Testbed::Timer> ProgramTestbed::timers(const Tunable& kernel, Workload /*workload*/,
                                                   std::span<const Settings> entrants) {
  CompiledKernel& compiled = program_->kernels().at(kernel.name());
  const CompiledKernel incumbent = compiled;
  std::vector<Code> codes;
  for (const Settings& settings : entrants) codes.push_back(compiled.kernel().code(settings));
  const auto binaries = program_->modules().compile(codes, program_->pool());
  std::vector<Timer> timers(entrants.size());
  for (size_t i = 0; i < entrants.size(); ++i) {
    if (!binaries[i]->module) continue;
    program_->use(compiled, entrants[i], binaries[i]);
    if (passes(compiled, *binaries[i])) timers[i] = timer(compiled);
  }
  program_->use(compiled, incumbent.settings, incumbent.binary);

  // A whole step leaves valid contents in every buffer.
  begin_step(compiled.kernel());
  std::vector<const Stage*> stages = program_->stages();
  std::erase_if(stages, [](const Stage* stage) { return !stage->kernel; });
  program_->prepare(stages).run();
  return timers;
}

Testbed::Timer ProgramTestbed::timer(const CompiledKernel& compiled) {
  constexpr int kMostLaunches = 256;
  begin_step(compiled.kernel());
  const double least = std::max(2e-6, least_seconds(compiled.kernel(), {}));
  // A recurrent kernel reads its state while the launch before it still runs, so a layer must not follow itself.
  const bool recurrent =
      std::ranges::count(compiled.kernel().default_code().arguments, Operand::table(Count::sequences)) > 0;
  const size_t count = recurrent && compiled.stages.size() == 1 ? 1 : std::max(2, repeats_for(least, kMostLaunches));
  std::vector<const Stage*> stages(count);
  for (size_t i = 0; i < count; ++i) stages[i] = compiled.stages[i % compiled.stages.size()];
  const auto step = std::make_shared<Submissions>(program_->prepare(stages));
  step->record();

  // Attention's settings shape the tables, so each entrant brings its own.
  return [this, binary = compiled.binary, step, tables = program_->tables(), count] {
    program_->upload(tables);
    return seconds_of([&] { step->run(); }) / static_cast<double>(count);
  };
}

}  // namespace hone::gpu
