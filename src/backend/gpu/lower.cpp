// Lowering: a graph's groups, and what passes between the host and the device.
#include <ranges>
#include <set>
#include <utility>

#include "backend/gpu/lowering.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "gpu_kernels.inc"
#include "graph/maxima.h"
#include "plan/cache_bits.h"

namespace hone::gpu {
namespace {

using plan::Buffer;
using plan::BufferId;
using plan::Group;

constexpr int kSpareSlots = 512;  // for attention's splits, beyond two for each token

std::unique_ptr<NodeKernel> own_kernel(const Node& node, const Target& target) {
  return std::visit([&](const auto& op) -> std::unique_ptr<NodeKernel> { return kernel_for(op, target); }, node.op);
}

// No GPU kernel reads FP8.
void widen_fp8(Matrix& matrix) {
  if (matrix.type == Type::fp8) matrix = as_floats(matrix, Type::f16);
}

void find_checked_values(Plan& plan) {
  std::map<BufferId, std::set<Value>> of_buffer;
  for (Stage& stage : std::views::reverse(plan.launches)) {
    std::set<Value> values;
    for (const BufferId write : stage.writes) {
      const auto held = std::ranges::find(stage.results, write, &Held::buffer);
      values.merge(held != stage.results.end() ? std::set{held->value} : std::set(of_buffer[write]));
    }
    for (const BufferId read : stage.reads) of_buffer[read].insert(values.begin(), values.end());
    stage.checked_values.assign(values.begin(), values.end());
  }
}

// The CPU starts on its experts as soon as they are chosen, and not after other launches of the same level.
void hasten_misses(Plan& plan) {
  const auto on_host = [&](BufferId buffer) { return plan.buffers[buffer].memory == kHost; };
  const auto apart = [&](const Stage& stage) {
    return stage.kernel && std::ranges::none_of(stage.reads, on_host) && std::ranges::none_of(stage.writes, on_host);
  };
  for (auto stage = plan.launches.begin(); stage != plan.launches.end(); ++stage) {
    if (stage->kernel || stage->host.kind != HostWork::Kind::misses) continue;
    for (auto moved = stage; apart(moved[-1]); --moved) std::swap(moved[0], moved[-1]);
  }
}

void find_host_waits(Plan& plan) {
  std::set<BufferId> computed;
  for (Stage& stage : plan.launches) {
    for (const BufferId read : stage.reads) stage.awaits_host |= computed.contains(read);
    if (!stage.kernel && stage.host.kind != HostWork::Kind::uploads) computed.insert(stage.writes[0]);
  }
}

}  // namespace

Lowering::Lowering(Plans& plans, const Target& target, const Options& options)
    : plan_(plans.all[static_cast<int>(target.workload)]),
      graph_(plans.decomposed.graph),
      origins_(plans.decomposed.origins),
      cached_(plans.cached),
      constants_(plans.constants),
      target_(target),
      options_(options),
      narrow_forms_(narrow_forms(graph_)),
      results_(graph_.size()) {}

bool Lowering::has_kernel(const Target& target, const Graph& graph, const Group& group, bool cached) {
  const Node& node = graph[group.source];
  const auto* moe = std::get_if<op::Moe>(&node.op);
  const bool as_rows = !group.computes_source || node.is<op::KeepOutputs>() ||
                       (moe != nullptr && (cached || lists_experts(target, *moe)));
  if (as_rows) return group.stages.empty() || RowProgram::takes(node.width, group.stages);
  if (node.is<op::Matmul>() && !can_pack(*node.matrices()[0])) return false;
  // Each head's part of a row must be whole units of bytes, two at a time.
  if (const auto* op = std::get_if<op::BatchedMatmul>(&node.op))
    return group.stages.empty() && op->weight.rows % 32 == 0 && op->weight.columns % 64 == 0;
  if (node.is<op::Matmul, op::Moe>()) return group.elementwise() && group.operands() <= Elementwise::kOperands;
  return group.stages.empty() && (node.is<op::Attention>() || own_kernel(node, target));
}

bool Lowering::supports(const Graph& graph, const Group& group) const {
  const bool given_away = group.computes_source && options_.host_nodes.contains(origins_[group.source]);
  return !given_away && has_kernel(target_, graph, group, cached_layer(group.source).has_value());
}

size_t Lowering::state_bytes(Value value) const {
  if (graph_[value].is<op::Attention>()) return attention_spec(value).page_bytes();
  const std::unique_ptr<NodeKernel> kernel = own_kernel(graph_[value], target_);
  if (!kernel) unsupported(fmt::format("the recurrent operator of width {}", graph_[value].width));
  return round_up<size_t>(kernel->state_bytes(), 128);
}

std::vector<Stage> Lowering::lower(std::span<const Group> groups) {
  upload_tables();
  for (const Group& group : groups) {
    here_ = group.computes_source ? group.source : group.result;
    Result& result = results_[group.result] = lower(group);
    result.value = group.result;
    result.width = graph_[group.result].width;
    result.readers = group.readers;
    if (result.matmul) result.kept = kept_form(group.result);
  }
  download_logits();
  return std::move(stages_);
}

bool Lowering::join(Stage& stage, Stage& other) const {
  if (!stage.kernel || !other.kernel || !stage.kernel->absorb(*other.kernel)) return false;
  stage.results.insert(stage.results.end(), other.results.begin(), other.results.end());
  return true;
}

// Kernels read the tables before they wait for the launch before theirs. That is safe because this launch is followed
// by one that reads nothing of them: the one that brings the host's rows.
void Lowering::upload_tables() {
  for (size_t table = 0; table < kTables; ++table) {
    const auto count = static_cast<Count>(table);
    const bool of_windows = count == Count::window_tokens || count == Count::window_splits;
    if ((of_windows && plan_.state.layout.window == 0) || table_capacity(count, options_) == 0) continue;
    const CopySpec spec{{Operand::Kind::host_table, table}, Operand::table(count), count, kRecordBytes[table]};
    emit(std::make_unique<CopyKernel>(target_, spec));
  }
  section_ = kBody;
}

void Lowering::download_logits() {
  if (section_ != kHead) fail("a graph for a GPU needs a KeepOutputs node");
  const auto output = [&](Operand buffer) {
    plan_.buffers[id(buffer)].use = Buffer::Use::output;
    return id(buffer);
  };
  const int width = results_.back().width;
  const Operand logits = floats(results_.back());
  if (const std::optional<Value> hidden = graph_.hidden()) {
    plan_.hidden = output(copy(floats(results_[*hidden]), graph_[*hidden].width, kHost));
    stages_.back().reads.push_back(id(logits));  // so that it shares their launch
  }
  Operand maxima;
  if (graph_.nodes().back().is<op::Matmul>())
    plan_.maxima = output(maxima = add_rows(Form::floats, ceil_div(width, kRunLogits), kHost));
  const Operand copied = copy(logits, width, kHost, maxima);
  plan_.logits = output(copied);
  held(graph_.size() - 1, copied);
}

Operand Lowering::copy(Operand from, int width, Home home, Operand maxima) {
  const Operand to = add_rows(Form::floats, width, home);
  emit(std::make_unique<CopyKernel>(target_,
                                    CopySpec{from, to, target_.rows, row_bytes(Form::floats, width), maxima, width}));
  return to;
}

Operand Lowering::emit_host(HostWork work, std::span<const Operand> inputs, int width) {
  const Operand result = add_rows(Form::floats, width, kHost);
  Stage& stage = stages_.emplace_back(Stage{{.writes = {id(result)}, .section = section_}, nullptr, work});
  std::ranges::transform(inputs, std::back_inserter(stage.reads), id);
  return result;
}

// The host may be at work until then, so its inputs must last as long.
Operand Lowering::collect(Operand result, int width) {
  const std::vector<BufferId> inputs = std::ranges::find(stages_, std::vector{id(result)}, &Stage::writes)->reads;
  const Operand copied = copy(result, width, kDevice);
  std::ranges::copy(inputs, std::back_inserter(stages_.back().reads));
  return copied;
}

// A node without inputs is computed before the step.
Lowering::Result Lowering::on_host(Value value) {
  const Node& node = graph_[value];
  if (node.inputs.empty()) {
    const Operand given = add_rows(Form::floats, node.width, kHost);
    plan_.buffers[id(given)].use = Buffer::Use::input;
    plan_.host_rows.push_back({value, id(given)});
    return held(value, copy(given, node.width, kDevice));
  }
  std::vector<Operand> inputs;
  for (const Value input : node.inputs) inputs.push_back(copy(floats(results_[input]), graph_[input].width, kHost));
  return held(value, collect(emit_host({HostWork::Kind::node, value}, inputs, node.width), node.width));
}

Lowering::Result Lowering::lower(const Group& group) {
  if (!supports(graph_, group)) return on_host(group.result);
  const Node& node = graph_[group.source];
  Result result = !group.computes_source ? Result{.rows = plain(results_[group.source])}
                                         : std::visit([&](const auto& op) { return lower(op, node); }, node.op);
  if (group.gate) {
    const auto& gate = std::get<op::Matmul>(graph_[*group.gate].op);
    result.matmul->gate_matrix = constant(gate.weight);
    result.matmul->gate_bias = constant(gate.bias);
    result.matmul->gate_scales = constant(gate.weight.scales);
  }
  for (const plan::Stage& stage : group.stages) {
    std::vector<Elementwise::Input> operands;
    for (const auto& [width, rows, weight, run] : stage.operands) {
      const Operand at = rows == group.gate ? Operand{} : rows >= 0 ? kept(results_[rows]) : constant(weight);
      operands.push_back({at, width, rows >= 0, run});
    }
    if (result.rows) result.rows->append(stage, operands);
    if (result.matmul) result.matmul->epilogue = {std::get<Expr>(stage.op), operands};
  }
  return result;
}

Lowering::Result Lowering::lower(const op::KeepOutputs& /*op*/, const Node& node) {
  const Operand rows = floats(results_[node.inputs[0]]);
  plan_.buffers[rows.index].memory = kKept;
  target_.rows = Count::outputs;
  section_ = kHead;
  return {.rows = RowProgram{.width = node.width, .x = rows, .indices = Operand::table(Count::outputs)}};
}

Lowering::Result Lowering::lower(const op::Matmul& op, const Node& node) {
  return matmul({}, op.weight, op.bias, results_[node.inputs[0]]);
}

Lowering::Result Lowering::lower(const op::BatchedMatmul& op, const Node& node) {
  return matmul({}, op.weight, {}, results_[node.inputs[0]]);
}

AttentionSpec Lowering::attention_spec(Value value) const {
  return {std::get<op::Attention>(graph_[value].op), layer_cache_bits(graph_, value, options_.cache_bits)};
}

Lowering::Result Lowering::lower(const op::Attention& op, const Node& node) {
  // A step has one table of splits for each kind of KV cache.
  const op::Attention& like = *attention_.emplace(op.state().kind, &op).first->second;
  if (std::tie(op.heads, op.kv_heads, op.head_size, op.window, op.mask, op.indexer.blocks) !=
      std::tie(like.heads, like.kv_heads, like.head_size, like.window, like.mask, like.indexer.blocks)) {
    unsupported("attention of more than one shape with a window, or without");
  }

  AttentionSpec spec = attention_spec(here_);
  spec.page_at = plan_.state.offsets[here_];
  spec.sinks = constant(op.sinks);
  const auto rows_of = [&](int input, const op::Attention& shape) {
    Result& x = results_[node.inputs[input]];
    const bool as_prologue = x.readers == 1 && x.rows && x.rows->scale_comes_last() && stores_heads_of(*x.rows, shape);
    return as_prologue ? *x.rows : plain(x);
  };
  spec.inputs = {rows_of(0, op), rows_of(1, op)};
  if (!op.latent()) spec.inputs.push_back(rows_of(2, op));
  if (op.latent() || op.sparse()) {
    const AttentionSpec second = spec.second();
    spec.second_inputs = {rows_of(3, second.op), rows_of(op.latent() ? 2 : 4, second.op)};
    spec.second_queries = add_buffer(second.query_row_bytes(32), kQueries);
  }
  if (op.sparse()) spec.selected = add_buffer(sizeof(int32_t) * (op.indexer.blocks + 1), kSelected);
  spec.slots = 2 * capacity() + kSpareSlots;
  spec.queries = add_buffer(spec.query_row_bytes(query_bits_of(target_, spec)), kQueries);
  spec.partials = add_buffer(spec.partial_row_bytes(), kPartials, kDevice, spec.slots);
  spec.result = add_rows(kept_form(here_), node.width);
  for (auto& kernel : attention_kernels(target_, spec)) emit(std::move(kernel));
  return held(here_, spec.result);
}

// Any operator with a NodeKernel.
Lowering::Result Lowering::lower_node(const Node& node) {
  const auto emit_over = [&](std::vector<Operand> inputs) {
    std::unique_ptr<NodeKernel> kernel = own_kernel(node, target_);
    kernel->inputs = std::move(inputs);
    for (const Value input : node.inputs) kernel->widths.push_back(graph_[input].width);
    kernel->widths.push_back(node.width);
    for (auto& weight : kernel->packed_weights())
      kernel->weights.push_back(constants_.add(&node, kernel->weights.size() + 1, {std::move(weight), here_}));
    kernel->state_at = plan_.state.offsets[here_];
    const Operand result = kernel->result = add_rows(kept_form(here_), node.width);
    emit(std::move(kernel));
    return result;
  };

  std::vector<Operand> inputs;
  std::vector<Operand> drafted;
  for (const Value& input : node.inputs) {
    inputs.push_back(kept(results_[input]));
    if (node.state()) drafted.push_back(drafted_rows(input));
  }
  Result result = held(here_, emit_over(inputs));
  if (!node.state()) return result;

  // The plan for a few has the replay. The others need only know that it makes these rows again.
  result.replayed = Operand::number(0);
  if (target_.workload != Workload::few) return result;
  result.replayed = emit_over(drafted);
  stages_.back().section = kReplay;
  // One after another, so that they share their memory.
  if (const Operand before = std::exchange(last_replay_, result.replayed)) stages_.back().reads.push_back(id(before));
  return result;
}

// Where an input's drafted rows are when they are replayed: saved by the step, or made by an earlier replay.
Operand Lowering::drafted_rows(const Value& input) {
  Result& x = results_[input];
  if (x.replayed) return x.replayed;
  const Operand saved = constants_.add(&input, 0, {size_t{kStepDrafts} * row_bytes(Form::floats, x.width), here_});
  if (target_.workload == Workload::one) return saved;
  const RowProgram program{.width = x.width, .x = kept(x), .indices = Operand::table(Count::drafts)};
  emit(std::make_unique<RowsKernel>(Target{target_.device, Workload::few, Count::drafts}, RowsSpec{program, saved}));
  return saved;
}

Plans::Plans(const Graph& whole, const Properties& device, const Options& options)
    : decomposed(plan::decompose(with_matrices(whole, widen_fp8), [&](const Graph& graph, const Group& group) {
        return Lowering::has_kernel({&device}, graph, group, false);
      })) {
  for (const Value layer : options.cached.layers)
    cached.push_back(static_cast<Value>(std::ranges::find(decomposed.origins, layer) - decomposed.origins.begin()));
  for (const Workload workload : kPlanned) {
    Plan& own = all[static_cast<int>(workload)];
    Lowering lowering(*this, {.device = &device, .workload = workload, .exact = options.cache_bits == 32}, options);
    plan::build(own, decomposed.graph, lowering);
    hasten_misses(own);
    find_checked_values(own);
    find_host_waits(own);
  }
}

}  // namespace hone::gpu
