#include "backend/cpu/footprint.h"

#include <algorithm>

#include "backend/cpu/calls.h"
#include "graph/budget.h"
#include "plan/cost.h"

namespace hone::cpu {
namespace {

constexpr int kGoodContext = 65536;  // beside streamed experts, room for more tokens is not worth slots
// A prefill step reads nearly every expert whatever its size, so it should be large.
constexpr int kMostStepTokens = 4096;
constexpr int kStepOutputs = 64;

}  // namespace

// A graph that ends by choosing rows hands them on to another, which may need them all.
int step_outputs(const Graph& graph, int step_tokens) {
  return std::holds_alternative<op::KeepOutputs>(graph.nodes().back().op) ? step_tokens : kStepOutputs;
}

Footprint choose_footprint(const Program& program, const EngineOptions& options) {
  Footprint footprint;
  if (expert_bytes(program.graph()) == 0) return footprint;

  const Weights whole(program);
  const auto scratch = [&](int tokens) { return scratch_bytes(program, bind_calls(program, whole, tokens), tokens); };
  const StateLayout layout = bind_calls(program, whole, footprint.step_tokens).layout;
  const auto state = [&](int context) {
    return conversation_bytes(layout, program.graph().nodes().back().width, context, options);
  };
  const SystemMemory system = system_memory();
  const auto within_budget = [&](size_t bytes) {
    return options.memory != 0 ? std::min(options.memory, bytes) : bytes;
  };
  const size_t needed = whole.bytes() + scratch(footprint.step_tokens) + state(kContextBeforeStreaming);
  if (needed <= within_budget(system.available)) return footprint;

  const size_t room = within_budget(spare_memory(system));
  const size_t dense = Weights(program, 0).bytes();
  size_t left = left_of(room, dense + ExpertStream::scratch_bytes(program.graph()));
  const size_t slot = Weights(program, 1).bytes() - dense;
  const size_t most_scratch =
      std::min(left / 8, left_of(left, kFewestExpertSlots * slot + state(kContextBeforeStreaming)));
  while (footprint.step_tokens < kMostStepTokens && scratch(2 * footprint.step_tokens) <= most_scratch) {
    footprint.step_tokens *= 2;
  }
  left = left_of(left, scratch(footprint.step_tokens));
  const auto most_state = static_cast<size_t>(kStateFraction * static_cast<double>(left));
  left = left_of(left, std::clamp(most_state, state(kContextBeforeStreaming), state(kGoodContext)));
  const auto slots = static_cast<int>(std::max<size_t>(kFewestExpertSlots, left / slot));
  footprint.experts = std::make_shared<ExpertStream>(program.graph(), slots);
  return footprint;
}

}  // namespace hone::cpu
