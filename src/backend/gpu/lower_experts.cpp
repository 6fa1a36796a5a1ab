// Lowering: mixtures of experts.
//
// For one token, each block works out the choices for itself, and the second matmul adds the experts' results. For
// more, their entries are listed by expert, so that each expert is read once, and a row kernel adds the results.
#include "backend/gpu/kernels/packing.h"
#include "backend/gpu/lowering.h"

namespace hone::gpu {

constexpr int kLongestGemvList = 8;  // on average

bool Lowering::lists_experts(const Target& target, const op::Moe& op) {
  return target.workload != Workload::one && op.up.rows % 4 == 0 && op.down.rows % 4 == 0;
}

std::optional<int> Lowering::cached_layer(Value value) const {
  const auto found = std::ranges::find(cached_, value);
  return found != cached_.end() ? std::optional(static_cast<int>(found - cached_.begin())) : std::nullopt;
}

// A layer's upload takes the buffer of the last layer but one, so it starts once that has ended.
void Lowering::emit_uploads(int layer, Operand logits) {
  if (layer == 0) stages_.push_back({{.section = section_}, nullptr, {HostWork::Kind::uploads, 0}});
  stages_.push_back({{.reads = {id(logits)}, .section = section_}, nullptr, {HostWork::Kind::uploads, layer + 1}});
  order(layer == 0 ? stages_.size() - 2 : *last_collection_, stages_.size() - 1);
}

// Returns where the host has the choices, if the experts are cached.
Operand Lowering::emit_routing(MatmulSpec& spec) {
  const op::Moe& op = *spec.router.experts;
  spec.choices = add_buffer(sizeof(ChoiceRecord) * op.used, kChoices);
  const Operand host_choices = spec.places ? add_buffer(sizeof(ChoiceRecord) * op.used, kChoices, kHost) : Operand{};
  if (lists_experts(target_, op) && !spec.lists_by_expert) {
    spec.list_capacity = 1 + kFewTokens;
    spec.lists = add_buffer(size_t{4} * spec.list_capacity * op.used, kLists);
  }
  emit(std::make_unique<RouteKernel>(target_, spec, host_choices));
  return host_choices;
}

Lowering::Result Lowering::expert_matmuls(const op::Moe& op, MatmulSpec spec, bool tiled, Result& x) {
  const ExpertLayout layout = spec.places ? layout_of(op) : ExpertLayout{};
  const auto part = [&](const Matrix& weight, In bias, size_t offset, Result& input) {
    spec.matrix = Operand::number(offset);
    Result result = matmul(spec, weight, bias, input);
    result.tiled = tiled;
    return result;
  };
  Result& hidden = inner_.emplace_back(part(op.up, op.up_bias, layout.up, x));
  const Expr activation = op.hidden().expression;
  if (!op.gated()) {
    hidden.matmul->epilogue = {activation};
  } else if (Result gates = part(op.gate, op.gate_bias, layout.gate, x); op.up.type == op.gate.type) {
    hidden.matmul->gate_scales = gates.matmul->scales;
    hidden.matmul->gate_matrix = gates.matmul->matrix;
    hidden.matmul->gate_bias = gates.matmul->bias;
    hidden.matmul->epilogue = {activation};
  } else {
    hidden = {.width = gates.width, .each = gates.each, .rows = plain(hidden)};
    hidden.rows->before = {activation, {{kept(gates), gates.width, true}}};
  }
  spec.routing = MatmulSpec::Routing::scatter;
  return part(op.down, op.down_bias, layout.down, hidden);
}

Lowering::Result Lowering::lower(const op::Moe& op, const Node& node) {
  MatmulSpec spec{.weight = &op.up,
                  .routing = MatmulSpec::Routing::gather,
                  .router = {&op, floats(results_[node.inputs[1]]), constant(op.scales), constant(op.sigmoids.bias)}};
  Result& x = results_[node.inputs[0]];
  if (x.matmul) ++x.readers;  // it may be wanted in several forms
  const bool listed = lists_experts(target_, op);
  // The matrix unit pays only where an expert has many tokens.
  const bool short_lists =
      target_.workload == Workload::batch && kBatchTokens * op.used <= kLongestGemvList * op.up.count;
  const bool tiled =
      listed && !short_lists && GemmKernel::serves(target_, op.up) && GemmKernel::serves(target_, op.down);
  spec.lists_by_expert = tiled || (listed && short_lists);
  const std::optional<int> layer = cached_layer(here_);
  if (!listed && !layer) return expert_matmuls(op, spec, tiled, x);

  Operand missed;
  if (layer) {
    spec.places = Operand::table(Count::experts);
    spec.places.offset = sizeof(Address) * *layer * options_.cached.experts;
    for (int turn = 0; turn < 32; ++turn) spec.bus_turns |= options_.cached.goes_over_bus(turn) ? 1U << turn : 0;
    const RowProgram program = program_for(x, Form::bytes);
    const Operand sent = add_rows(Form::bytes, x.width, kHost);
    emit(std::make_unique<RowsKernel>(target_, RowsSpec{program, sent}));
    const bool uploads = target_.workload == Workload::chunk && section_ == kBody;
    if (uploads) emit_uploads(*layer, spec.router.logits);
    const Operand choices = emit_routing(spec);
    if (uploads) order(stages_.size() - 2, stages_.size() - 1);
    missed = emit_host({HostWork::Kind::misses, *layer}, std::array{sent, choices}, node.width);
  } else {
    emit_routing(spec);
  }
  if (spec.lists_by_expert) {
    spec.list_capacity = capacity() + 1;
    spec.lists = add_buffer(size_t{4} * op.used, kLists, kDevice, spec.list_capacity * op.up.count / op.used + 1);
    emit(std::make_unique<GroupKernel>(target_, spec));
  }

  // An expert's result may pass the largest half.
  Result down = expert_matmuls(op, spec, tiled, x);
  if (tiled) down.kept = Form::bfloats;
  RowProgram sum{.width = node.width, .x = kept(down), .terms = down.each};
  if (!layer) return {.rows = sum};
  if (listed) sum.choices = spec.choices;
  sum.extra = collect(missed, node.width);
  last_collection_ = stages_.size() - 1;
  order(stages_.size() - 2, stages_.size() - 1);  // the device does its own part before it waits
  return {.rows = sum};
}

}  // namespace hone::gpu
