#include "backend/gpu/runner.h"

#include <fmt/core.h>

#include "backend/gpu/state.h"
#include "base/numbers.h"
#include "graph/budget.h"

namespace hone::gpu {
namespace {

constexpr size_t kRememberedSteps = 96;

}  // namespace

ProgramRunner::ProgramRunner(Program& program) : program_(program) {
  const Plan& plan = program.plans().all.front();
  const Options& options = program.options();
  layout_ = plan.state.layout;
  // Not where the experts are. That follows the free memory, and changes results no more than a step's size does.
  layout_.arithmetic = fmt::format("gpu {} {}", options.cache_bits, program.modules().identity().hex());
  limits_ = {.vocabulary = program.graph().nodes().back().width,
             .step_tokens = options.step_tokens,
             .step_outputs = options.step_outputs,
             .scratch_bytes = program.plans().device_bytes(options),
             .state_room = spare_device_memory(program.device().free_bytes(), true)};
  limits_.step_drafts = std::min(kStepDrafts, options.step_tokens - 1);
  for (const Constant& constant : program.plans().constants.all()) limits_.weight_bytes += constant.bytes();
  if (const ExpertCache* experts = program.experts()) limits_.weight_bytes += experts->device_bytes();
}

std::unique_ptr<StateMemory> ProgramRunner::reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) {
  return std::make_unique<DeviceStateMemory>(program_.device(),
                                             StateMemory::Shape{layout_.bytes(kind), extra_bytes, blocks});
}

void ProgramRunner::run_stages() {
  if (program_.counts()[Count::tokens] > kRecordedTokens) return program_.prepare_step().run();
  const StepShape& shape = program_.tables().shape();
  auto step = steps_.find(shape);
  if (step != steps_.end()) {
    // Recording costs several runs' launching, so it waits until a shape comes a second time.
    step->second.record();
  } else {
    if (steps_.size() == kRememberedSteps) steps_.clear();
    step = steps_.try_emplace(shape, program_.prepare_step()).first;
  }
  step->second.run();
}

ExpertTraffic ProgramRunner::expert_traffic() const {
  return program_.experts() != nullptr ? program_.experts()->traffic() : ExpertTraffic{};
}

void ProgramRunner::accept(std::span<const int> counts) {
  if (layout_.recurrent_bytes == 0) return;
  program_.begin_replay(counts);
  run_stages();
}

std::span<const std::span<float>> ProgramRunner::run(std::span<const Chunk> chunks) {
  outputs_.clear();
  program_.begin(chunks);
  const Counts& counts = program_.counts();
  if (counts[Count::tokens] == 0) return outputs_;
  run_stages();
  if (ExpertCache* experts = program_.experts()) experts->rebalance();
  const size_t stride = round_up(limits_.vocabulary, 4);
  for (int row = 0; row < counts[Count::outputs]; ++row)
    outputs_.emplace_back(program_.logits() + row * stride, limits_.vocabulary);
  return outputs_;
}

}  // namespace hone::gpu
