#include "backend/cpu/host_nodes.h"

#include <algorithm>

#include "backend/cpu/calls.h"
#include "base/numbers.h"

namespace hone::cpu {
namespace {

// Input i is the value i. A token's row holds them end to end.
Graph lone_node(const Graph& graph, Value value) {
  Graph alone;
  std::vector<Value> inputs;
  for (const Value input : graph[value].inputs)
    inputs.push_back(alone.add(op::Input{graph[input].width, alone.input_width()}));
  alone.add(graph[value].op, std::move(inputs));
  return alone;
}

}  // namespace

struct HostNodes::Loaded {
  Loaded(const Graph& graph, HostNodes& host)
      : program(graph, host.options_, host.pool_),
        plan(program.plan()),
        weights(program, host.experts_ ? std::optional(host.experts_->slots()) : std::nullopt),
        calls(bind_calls(program, weights, host.step_tokens_)),
        step{host.pool_, plan} {
    weights.load(host.pool_);
    if (host.experts_) experts = host.experts_->serve(plan, weights);
    step.experts = experts.get();
    const size_t bytes = (plan.token_bytes + plan.buffers[plan.logits].row_bytes) * host.step_tokens_;
    const Reservation& scratch = host.scratch_.try_emplace(bytes, bytes, Reservation::Pages::huge).first->second;
    step.scratch = reinterpret_cast<char*>(scratch.data());
    step.logits = step.scratch + plan.token_bytes * host.step_tokens_;
  }

  void run(int tokens, std::span<const float* const> inputs, float* out) {
    thread_local std::vector<float> rows;
    step.rows = tokens;
    step.inputs.tokens.resize(tokens);
    rows.resize(size_t{1} * tokens * plan.graph.input_width());
    for (float* next = rows.data(); TokenInput& token : step.inputs.tokens) {
      token.row = next;
      for (Value input = 0; input < std::ssize(inputs); ++input) {
        const int width = plan.graph[input].width;
        next = std::copy_n(inputs[input] + (&token - step.inputs.tokens.data()) * round_up(width, 4), width, next);
      }
    }
    for (std::vector<Call>& bound : calls.launches) {
      step.works.clear();
      for (Call& call : bound) call(step);
      launch(step.pool, step.works);
    }
    const int width = program.graph().nodes().back().width;
    for (int row = 0; row < tokens; ++row, out += round_up(width, 4))
      std::copy_n(step.buffer(plan.logits).at(row), width, out);
  }

  Program program;
  const Plan& plan;
  Weights weights;
  std::shared_ptr<ExpertStream> experts;
  Calls calls;
  Step step;
};

HostNodes::HostNodes(EngineOptions options, int step_tokens, std::shared_ptr<ExpertStream> experts)
    : options_(std::move(options)),
      step_tokens_(step_tokens),
      experts_(std::move(experts)),
      pool_(shared_pool(options_.threads)) {}

HostNode HostNodes::add(const Graph& graph, Value value) {
  const auto node = std::make_shared<Loaded>(lone_node(graph, value), *this);
  weight_bytes_ += node->weights.bytes();
  return [self = shared_from_this(), node](int tokens, std::span<const float* const> inputs, float* out) {
    if (tokens > 0) node->run(tokens, inputs, out);
  };
}

size_t HostNodes::scratch_bytes() const {
  size_t bytes = 0;
  for (const auto& [size, scratch] : scratch_) bytes += size;
  return bytes;
}

}  // namespace hone::cpu
