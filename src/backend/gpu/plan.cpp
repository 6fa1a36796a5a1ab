#include "backend/gpu/plan.h"

#include <algorithm>

#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/kernels/packing.h"
#include "base/numbers.h"
#include "base/overloaded.h"

namespace hone::gpu {

size_t Constant::bytes() const {
  const size_t bytes = std::visit(Overloaded{
                                      [](const Matrix* matrix) { return planes_of(*matrix).bytes * matrix->count; },
                                      [](const std::vector<float>& floats) { return 4 * floats.size(); },
                                      [](size_t room) { return room; },
                                  },
                                  what);
  return round_up<size_t>(bytes, 256);
}

Operand Constants::add(const void* address, size_t number, Constant constant) {
  const auto [entry, is_new] = index_.try_emplace({address, number}, all_.size());
  if (is_new) all_.push_back(std::move(constant));
  return {Operand::Kind::constant, entry->second};
}

std::span<const Stage> Plan::sections(Section first, Section last) const {
  return {std::ranges::lower_bound(launches, int{first}, {}, &Stage::section),
          std::ranges::upper_bound(launches, int{last}, {}, &Stage::section)};
}

size_t Plans::device_bytes(const Options& options) const {
  size_t bytes = all.back().memory_bytes[kKept];
  for (int table = 0; table < kTables; ++table) bytes += table_bytes(table, options);
  for (const Plan& plan : all) bytes += plan.memory_bytes[kDevice];
  return bytes;
}

Form input_form(const Target& target, const Options& options, const Matrix& weight) {
  if (!GemmKernel::serves(target, weight)) return GemvKernel::input_form(weight);
  return GemmKernel::input_form(target, weight, options.step.value_or(GpuStepSettings()).bits);
}

// A norm bounds its result, and so that of a matmul of it, and of whatever only mixes such rows. Nothing bounds the
// residual stream, which in Gemma and others passes the largest half.
std::vector<Form> narrow_forms(const Graph& graph) {
  constexpr int kNarrowest = 128;  // gates of fewer elements are not worth their rounding
  std::vector<Form> forms(graph.size());
  std::vector<bool> bounded(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    const auto is_bounded = [&](Value input) { return bounded[input]; };
    const bool mixes =
        node.is<op::Conv1d, op::Attention, op::DeltaRule>() && std::ranges::all_of(node.inputs, is_bounded);
    const bool projects = node.is<op::Matmul>() && graph[node.inputs[0]].is<op::RmsNorm, op::LayerNorm>();
    bounded[value] =
        mixes || projects || node.is<op::RmsNorm, op::LayerNorm>() || (node.is<op::Rope>() && bounded[node.inputs[0]]);
    // DeltaNet's results may be too small for halves, and a norm then magnifies them.
    if ((mixes || projects) && node.width >= kNarrowest)
      forms[value] = node.is<op::DeltaRule>() ? Form::bfloats : Form::halves;
    // Rounding would change which blocks or experts are chosen.
    if (const auto* attend = std::get_if<op::Attention>(&node.op); attend != nullptr && attend->sparse()) {
      for (Value input : {node.inputs[3], node.inputs[4]}) {
        for (; !graph[input].is<op::Matmul>() && !graph[input].inputs.empty(); input = graph[input].inputs[0])
          forms[input] = Form::floats;
        forms[input] = Form::floats;
      }
    }
    if (node.is<op::Moe, op::KeepOutputs>()) forms[node.inputs.back()] = Form::floats;
  }
  return forms;
}

int table_capacity(Count table, const Options& options) {
  if (table == Count::outputs) return options.step_outputs;
  if (table == Count::drafts) return kStepDrafts;
  if (table == Count::experts) return static_cast<int>(options.cached.layers.size()) * options.cached.experts;
  if (table == Count::pages) return kMostPages;
  return options.step_tokens + (table == Count::splits || table == Count::window_splits ? kSpareSplits : 0);
}

size_t table_bytes(int table, const Options& options) {
  return round_up<size_t>(size_t{1} * table_capacity(static_cast<Count>(table), options) * kRecordBytes[table], 256);
}

}  // namespace hone::gpu
