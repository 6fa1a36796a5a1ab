#include "backend/cpu/footprint.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/calls.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/spare_memory.h"

namespace hone::cpu {
namespace {

// Tokens of context. Streaming begins when memory has no room for the first, and then leaves room for the second.
constexpr int kLeastContext = 16384;
constexpr int kGoodContext = 65536;
constexpr int kShortContext = 512;  // with no room for this, a model is of no use
constexpr int kRecurrentStates = 4;
// A step of prompts reads nearly every expert whatever its size, so it should be large.
constexpr int kMostStepTokens = 4096;
constexpr int kFewestSlots = 2;
constexpr int kStepOutputs = 64;

std::vector<const op::Moe*> expert_layers(const Graph& graph) {
  std::vector<const op::Moe*> layers;
  for (const Node& node : graph.nodes()) {
    if (const auto* layer = std::get_if<op::Moe>(&node.op)) layers.push_back(layer);
  }
  return layers;
}

int within_context(int tokens, const EngineOptions& options) {
  return options.context > 0 ? std::min(tokens, options.context) : tokens;
}

// For one sequence and its snapshots, each of which holds logits too.
size_t conversation_bytes(const StateLayout& layout, int vocabulary, int tokens) {
  const size_t snapshot = layout.recurrent_bytes + layout.window_bytes() + sizeof(float) * vocabulary;
  return (tokens / kPageTokens + 2) * layout.page_bytes + kRecurrentStates * snapshot;
}

size_t memory_for(int tokens, const RunnerLimits& limits, const StateLayout& layout) {
  return limits.weight_bytes + limits.scratch_bytes + conversation_bytes(layout, limits.vocabulary, tokens);
}

// Rounded up, where format_bytes rounds to the nearest tenth of its unit.
std::string format_at_least(size_t bytes) {
  double unit = 1;
  while (static_cast<double>(bytes) >= unit * kKiB) unit *= kKiB;
  return format_bytes(static_cast<size_t>(std::ceil(static_cast<double>(bytes) / unit * 10) / 10 * unit));
}

}  // namespace

// A graph that ends by choosing rows hands them on to another, which may need them all.
int step_outputs(const Graph& graph, int step_tokens) {
  return std::holds_alternative<op::KeepOutputs>(graph.nodes().back().op) ? step_tokens : kStepOutputs;
}

Footprint choose_footprint(const Program& program, const EngineOptions& options) {
  Footprint footprint;
  if (expert_layers(program.graph()).empty()) return footprint;

  const Weights whole(program);
  const auto scratch = [&](int tokens) { return scratch_bytes(program, bind_calls(program, whole, tokens), tokens); };
  const StateLayout layout = bind_calls(program, whole, footprint.step_tokens).layout;
  const auto state = [&](int context) {
    return conversation_bytes(layout, program.graph().nodes().back().width, within_context(context, options));
  };
  const SystemMemory system = system_memory();
  const auto within_budget = [&](size_t bytes) {
    return options.memory != 0 ? std::min(options.memory, bytes) : bytes;
  };
  const size_t needed = whole.bytes() + scratch(footprint.step_tokens) + state(kLeastContext);
  if (needed <= within_budget(system.available)) return footprint;

  const size_t room = within_budget(spare_memory(system));
  const size_t dense = Weights(program, 0).bytes();
  size_t left = room - std::min(room, dense + ExpertStream::scratch_bytes(program.plan()));
  const size_t slot = Weights(program, 1).bytes() - dense;
  const size_t most_scratch = std::min(left / 8, left - std::min(left, kFewestSlots * slot + state(kLeastContext)));
  while (footprint.step_tokens < kMostStepTokens && scratch(2 * footprint.step_tokens) <= most_scratch) {
    footprint.step_tokens *= 2;
  }
  left -= std::min(left, scratch(footprint.step_tokens));
  left -= std::min(left, std::max(state(kLeastContext), std::min(state(kGoodContext), left / 8)));
  footprint.expert_slots = std::max<size_t>(kFewestSlots, left / slot);
  return footprint;
}

size_t expert_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const op::Moe* layer : expert_layers(graph))
    bytes += layer->gate.bytes() + layer->up.bytes() + layer->down.bytes();
  return bytes;
}

void require_free_memory(size_t bytes) {
  const size_t available = system_memory().available;
  if (bytes > available) {
    fail(
        "the model needs {} but only {} of memory is free; close other programs, or choose a smaller model or "
        "quantisation",
        format_bytes(bytes), format_bytes(available));
  }
}

bool has_room(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options) {
  return options.memory == 0 || memory_for(within_context(kShortContext, options), limits, layout) <= options.memory;
}

void fail_over_budget(const RunnerLimits& limits, const StateLayout& layout, const EngineOptions& options) {
  const int tokens = within_context(kLeastContext, options);
  const std::string needed = format_at_least(memory_for(tokens, limits, layout));
  std::string typed = needed;
  std::erase(typed, ' ');
  fail(
      "the model needs {} but --memory allows {}; give --memory {}, which has room for {} tokens, or choose a smaller "
      "model or quantisation",
      needed, format_bytes(options.memory), typed, tokens);
}

void announce_streaming(const Graph& graph, int slots, double bytes_per_second) {
  const op::Moe& layer = *expert_layers(graph).front();
  const int experts = layer.gate.count;
  // Bytes a token, if no expert is a favourite.
  const double missed =
      static_cast<double>(expert_bytes(graph)) * layer.used / experts * std::max(1, experts - slots) / experts;
  logger().warn(
      "the model does not fit in memory, so {} of each layer's {} experts stay there and the others are read as "
      "needed; "
      "at {}/s, the disk allows about {:.1f} tokens a second",
      slots, experts, format_bytes(static_cast<size_t>(bytes_per_second)), bytes_per_second / missed);
}

}  // namespace hone::cpu
