#include "backend/cpu/kernels/recurrent.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/workbench.h"
#include "base/fail.h"
#include "graph/reference.h"

namespace hone::cpu {
namespace {

// The checks run one sequence in these steps, so that state is carried between them. The third drafts four tokens, and
// the fourth, which has no outputs, accepts two of them.
constexpr std::array<abi::Span, 5> kSteps{{{0, 2}, {2, 35}, {37, 5, nullptr, 4}, {38, 2}, {40, 1}}};
constexpr int kTokens = 42;

abi::Rows output_of(const abi::Span& step, const Table& output) {
  return step.first == kSteps[3].first ? abi::Rows{} : output.rows();
}

}  // namespace

std::string Conv1dKernel::name() const { return fmt::format("conv1d {}x{}", shape_.channels, shape_.taps); }

std::string Conv1dKernel::instantiate(const Settings& /*settings*/) const {
  return instance_text(
      "conv1d.h",
      fmt::format("constexpr Conv1dShape kShape{{.channels = {}, .taps = {}}};", shape_.channels, shape_.taps),
      "Conv1d<kShape>", "Conv1dArguments");
}

std::vector<float> Conv1dKernel::pack(const op::Conv1d& op) const {
  const size_t stride = abi::padded(shape_.channels);
  std::vector<float> packed(shape_.taps * stride);
  for (size_t i = 0; i < op.weight.size(); ++i) packed[i % shape_.taps * stride + i / shape_.taps] = op.weight[i];
  return packed;
}

Work Conv1dKernel::work(const Variant& variant, const abi::Conv1dArguments& call, int spans) const {
  return {variant.entry, &call, spans * shape_.parts()};
}

bool Conv1dKernel::check(const Variant& variant) const {
  std::mt19937 random;
  const op::Conv1d op{shape_.taps, normal_floats(size_t{1} * shape_.channels * shape_.taps, random)};
  const std::vector<float> weight = pack(op);
  const Table input = Table::normal(kTokens, shape_.channels, random);
  const Table output = Table::floats(kTokens, shape_.channels);
  const Table state(1, state_bytes() + 1);
  for (abi::Span span : kSteps) {
    span.state = state.rows().data;
    const abi::Conv1dArguments call{&span, 0, weight.data(), input.rows(), output_of(span, output)};
    variant.entry(&call, 0, shape_.parts());
  }

  RelativeError error;
  std::vector<float> history(op.weight.size() - shape_.channels);
  std::vector<float> expected(shape_.channels);
  for (int t = 0; t < kTokens; ++t) {
    reference::convolve(op, input[t], history, expected);
    error.add(output[t], expected);
  }
  return error.value() < 1e-5;
}

DeltaKernel::DeltaKernel(Tier tier, const op::DeltaRule& op)
    : tier_(std::move(tier)),
      shape_{op.key_heads, op.value_heads, op.key_size, op.value_size,
             op.head_order == op::DeltaRule::HeadOrder::tiled} {
  constexpr int kLargestHead = 1024;
  if (std::max(op.key_size, op.value_size) > kLargestHead) {
    fail("DeltaNet heads of {}x{} are past Hone's limit of {}", op.key_size, op.value_size, kLargestHead);
  }
}

std::string DeltaKernel::name() const {
  return fmt::format("delta {}x{} to {}x{}{}", shape_.key_heads, shape_.key_size, shape_.value_heads, shape_.value_size,
                     shape_.tiled ? " tiled" : "");
}

std::string DeltaKernel::instantiate(const Settings& settings) const {
  return instance_text(
      "delta.h",
      fmt::format("constexpr DeltaShape kShape{{.key_heads = {}, .value_heads = {}, .key_size = {}, .value_size = {}, "
                  ".tiled = {}}};",
                  shape_.key_heads, shape_.value_heads, shape_.key_size, shape_.value_size, shape_.tiled),
      fmt::format("Delta<kShape, {}>", settings[Knob::vectors]), "DeltaArguments");
}

std::vector<Workload> DeltaKernel::workloads() const { return {Workload::one, Workload::few, Workload::chunk}; }

std::vector<Settings> DeltaKernel::candidates(Workload workload) const {
  std::vector<Settings> all = combinations({
      {Knob::vectors, {1, 2, 4}},
      {Knob::prefetch, workload == Workload::chunk ? std::vector{4096} : std::vector{0, 4096, 16384, 32768}},
  });
  std::erase_if(all, [&](const Settings& s) { return shape_.stored_values() % (s[Knob::vectors] * tier_.lanes) != 0; });
  return all;
}

Settings DeltaKernel::defaults(Workload workload) const {
  Settings wanted;
  wanted[Knob::vectors] = 2;
  wanted[Knob::prefetch] = 16384;
  return nearest(candidates(workload), wanted);
}

Work DeltaKernel::work(const Variant& variant, abi::DeltaArguments& call, int spans) const {
  call.prefetch = variant.settings[Knob::prefetch];
  return {variant.entry, &call, spans * shape_.value_heads};
}

bool DeltaKernel::check(const Variant& variant) const {
  std::mt19937 random;
  op::DeltaRule op{shape_.key_heads,
                   shape_.value_heads,
                   shape_.key_size,
                   shape_.value_size,
                   shape_.tiled ? op::DeltaRule::HeadOrder::tiled : op::DeltaRule::HeadOrder::grouped,
                   normal_floats(shape_.value_heads, random),
                   normal_floats(shape_.value_heads, random)};
  for (float& rate : op.decay_rate) rate = -std::abs(rate) / 4;
  const Table qkv = Table::normal(kTokens, input_width(), random);
  const Table a = Table::normal(kTokens, shape_.value_heads, random);
  const Table b = Table::normal(kTokens, shape_.value_heads, random);
  const Table output = Table::floats(kTokens, output_width());
  const Table state(1, state_bytes());
  for (abi::Span span : kSteps) {
    span.state = state.rows().data;
    const abi::DeltaArguments call{&span,    0,        op.decay_rate.data(),   op.decay_bias.data(), qkv.rows(),
                                   a.rows(), b.rows(), output_of(span, output)};
    variant.entry(&call, 0, shape_.value_heads);
  }

  RelativeError error;
  std::vector<float> memory(size_t{1} * shape_.key_size * output_width());
  std::vector<float> expected(output_width());
  for (int t = 0; t < kTokens; ++t) {
    reference::delta_rule(op, qkv[t], a[t], b[t], memory, expected);
    error.add(output[t], expected);
  }
  return error.value() < 2e-5;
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
  auto problem = std::make_shared<Problem>(Table::normal(rows, input_width(), random),
                                           Table::floats(rows, output_width()), Table(states, state_bytes()));
  std::fill_n(problem->states.rows().data, states * state_bytes(), 0);

  const auto run = [=, this, &bench](const Variant& variant) {
    std::vector<abi::Span> spans(sequences);
    for (int s = 0; s < sequences; ++s)
      spans[s] = {s * count, count, problem->states.rows().at<char>(problem->next++ % states)};
    const std::vector<float> rates(shape_.value_heads, -0.1F);
    const abi::Rows input = problem->input.rows();
    abi::DeltaArguments call{spans.data(), 0, rates.data(), rates.data(), input, input, input, problem->output.rows()};
    launch(bench.pool(), work(variant, call, sequences));
  };
  const auto bytes = static_cast<double>(state_bytes());  // four for each cell, as there are four operations on it
  return {run,
          {.bytes = 2 * sequences * bytes, .float_macs = rows * bytes},
          workload == Workload::chunk ? 512.0 / count : 1};
}

}  // namespace hone::cpu
