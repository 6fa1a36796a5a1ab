#include "backend/cpu/kernels/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {

DeltaKernel::DeltaKernel(Tier tier, const op::DeltaRule& op)
    : tier_(std::move(tier)),
      op_(op),
      shape_{op.key_heads, op.value_heads, op.key_size, op.value_size,
             op.head_order == op::DeltaRule::HeadOrder::tiled} {}

std::string DeltaKernel::name() const {
  return fmt::format("delta {}x{} to {}x{}{}", shape_.key_heads, shape_.key_size, shape_.value_heads, shape_.value_size,
                     shape_.tiled ? " tiled" : "");
}

std::string DeltaKernel::instantiate(const Settings& settings) const {
  return instance_text(
      "delta_rule.h",
      fmt::format("constexpr DeltaShape kShape{{.key_heads = {}, .value_heads = {}, .key_size = {}, .value_size = {}, "
                  ".tiled = {}}};",
                  shape_.key_heads, shape_.value_heads, shape_.key_size, shape_.value_size, shape_.tiled),
      fmt::format("Delta<kShape, {}>", settings[Knob::vectors]), "NodeArguments");
}

std::vector<Workload> DeltaKernel::workloads() const { return {Workload::one, Workload::few, Workload::chunk}; }

std::vector<Choices> DeltaKernel::choices(Workload workload) const {
  return {{Knob::vectors, {2, 1, 4}},
          {Knob::prefetch, workload == Workload::chunk ? std::vector{4096} : std::vector{16384, 0, 4096, 32768}}};
}

bool DeltaKernel::fits(const Settings& settings) const {
  return shape_.stored_values() % (settings[Knob::vectors] * tier_.lanes) == 0;
}

std::vector<std::vector<float>> DeltaKernel::weights(const Operator& op) const {
  const auto& rule = std::get<op::DeltaRule>(op);
  return {rule.decay_rate, rule.decay_bias};
}

Work DeltaKernel::work(const Variant& variant, abi::NodeArguments& call) const {
  call.prefetch = variant.settings[Knob::prefetch];
  // Each part normalises the head's queries and keys again, so heads are cut only where they are too few.
  const int heads = call.span_count * shape_.value_heads;
  const int groups = shape_.stored_values() / (variant.settings[Knob::vectors] * tier_.lanes);
  call.parts = std::min(groups, ceil_div(2 * call.threads, std::max(heads, 1)));
  return {variant.entry, &call, heads * call.parts};
}

bool DeltaKernel::check(const Variant& variant) const {
  std::mt19937 random;
  op::DeltaRule op = op_;
  op.decay_rate = normal_floats(op.value_heads, random);
  op.decay_bias = normal_floats(op.value_heads, random);
  for (float& rate : op.decay_rate) rate = -std::abs(rate) / 4;
  return matches(variant, op, {op_.qkv_width(), op.value_heads, op.value_heads}, 2e-5);
}

Trial DeltaKernel::trial(Workload workload, Workbench& bench) const {
  const int sequences = workload == Workload::few ? 8 : 1;
  const int count = workload == Workload::chunk ? 64 : 1;
  const int rows = sequences * count;
  struct Problem {
    Table input;
    Table output;
    Table states;  // its own cold memory, since the kernel writes to it
    int next = 0;
  };
  const int states = std::max(sequences, static_cast<int>(bench.cold_bytes() / 4 / state_bytes()));
  std::mt19937 random;
  auto problem = std::make_shared<Problem>(Table::normal(rows, op_.qkv_width(), random),
                                           Table::floats(rows, op_.output_width()), Table(states, state_bytes()));
  std::fill_n(problem->states.rows().data, states * state_bytes(), 0);

  const auto run = [=, this, &bench](const Variant& variant) {
    std::vector<abi::Span> spans(sequences);
    for (int s = 0; s < sequences; ++s)
      spans[s] = {s * count, count, problem->states.rows().at<char>(problem->next++ % states)};
    const std::vector<float> rates(shape_.value_heads, -0.1F);
    const abi::Rows input = problem->input.rows();
    abi::NodeArguments call{
        rows, spans.data(), sequences, 0, {rates.data(), rates.data()}, {input, input, input}, problem->output.rows()};
    launch(bench.pool(), work(variant, call));
  };
  const auto bytes = static_cast<double>(state_bytes());  // four for each cell, as there are four operations on it
  return {run,
          {.bytes = 2 * sequences * bytes, .float_macs = rows * bytes},
          workload == Workload::chunk ? 512.0 / count : 1};
}

}  // namespace hone::cpu
