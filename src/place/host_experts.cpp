#include "place/host_experts.h"

#include <algorithm>

#include "backend/cpu/calls.h"
#include "base/numbers.h"
#include "base/topology.h"

namespace hone::place {
namespace {

Graph graph_of(const op::Moe& experts) {
  Graph graph;
  const Value x = graph.add(op::Input{experts.gate.columns});
  graph.add(experts, {x, graph.add(op::Input{experts.gate.count})});
  return graph;
}

cpu::BufferId router_logits(const cpu::Plan& plan) {
  for (const auto& launch : plan.launches) {
    for (const cpu::Part& part : launch) {
      if (std::holds_alternative<cpu::part::Route>(part.what)) return part.reads[0];
    }
  }
  return cpu::kNoBuffer;
}

}  // namespace

struct HostExperts::Layer {
  Layer(const op::Moe& experts, HostExperts& host)
      : program(graph_of(experts), host.options_, host.pool_),
        plan(program.plan()),
        router(router_logits(plan)),
        weights(program),
        calls(cpu::bind_calls(program, weights, host.step_tokens_)),
        step{host.pool_, plan} {
    weights.load(host.pool_);
    const size_t bytes = (plan.token_bytes + plan.buffers[plan.logits].row_bytes) * host.step_tokens_;
    const Reservation& scratch = host.scratch_.try_emplace(bytes, bytes, Reservation::Pages::huge).first->second;
    step.scratch = reinterpret_cast<char*>(scratch.data());
    step.logits = step.scratch + plan.token_bytes * host.step_tokens_;
  }

  void run(int tokens, const float* x, const float* logits, float* out) {
    step.rows = tokens;
    step.tokens.resize(tokens);
    for (size_t index = 0; index < calls.launches.size(); ++index) {
      step.works.clear();
      for (size_t i = 0; i < calls.launches[index].size(); ++i) {
        const cpu::Part& part = plan.launches[index][i];
        if (const auto* input = std::get_if<cpu::part::Input>(&part.what))
          point_at(part.writes[0] == router ? logits : x, input->width);
        calls.launches[index][i](step);
      }
      launch(step.pool, step.works);
    }
    const int width = program.graph().nodes().back().width;
    for (int row = 0; row < tokens; ++row, out += round_up(width, 4))
      std::copy_n(step.buffer(plan.logits).at(row), width, out);
  }

  void point_at(const float* rows, int width) {
    step.inputs.clear();
    for (int row = 0; row < step.rows; ++row, rows += round_up(width, 4)) step.inputs.push_back(rows);
  }

  cpu::Program program;
  const cpu::Plan& plan;
  cpu::BufferId router;
  cpu::Weights weights;
  cpu::Calls calls;
  cpu::Step step;
};

HostExperts::HostExperts(EngineOptions options, int step_tokens)
    : options_(std::move(options)), step_tokens_(step_tokens), pool_(thread_count(options_.threads)) {}

gpu::HostExperts HostExperts::add(const op::Moe& experts) {
  const auto layer = std::make_shared<Layer>(experts, *this);
  weight_bytes_ += layer->weights.bytes();
  return [self = shared_from_this(), layer](int tokens, const float* x, const float* logits, float* out) {
    if (tokens > 0) layer->run(tokens, x, logits, out);
  };
}

size_t HostExperts::scratch_bytes() const {
  size_t bytes = 0;
  for (const auto& [size, scratch] : scratch_) bytes += size;
  return bytes;
}

}  // namespace hone::place
