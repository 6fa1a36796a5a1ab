// Turns the planner's groups into kernels. What is particular to a GPU is that a launch is dear. So a group of row
// operators is put off, and each reader runs it as its prologue if it can. A matmul is put off too, until its reader
// says in which form it wants the result.
#include <deque>
#include <ranges>
#include <utility>

#include "backend/gpu/plan.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "gpu_kernels.inc"
#include "graph/maxima.h"
#include "plan/cache_bits.h"

namespace hone::gpu {
namespace {

using Routing = MatmulSpec::Routing;
using plan::Buffer;
using plan::BufferId;
using plan::Group;

constexpr int kSpareSlots = 512;   // for attention's splits, beyond two for each token
constexpr int kOtherContents = 8;  // of a buffer, after the forms of rows

std::unique_ptr<NodeKernel> own_kernel(const Node& node, const Target& target) {
  return std::visit([&](const auto& op) -> std::unique_ptr<NodeKernel> { return kernel_for(op, target); }, node.op);
}

bool experts_on_tiles(const Target& target, const Options& options, const op::Moe& op) {
  return on_tiles(target, options, op.up) && on_tiles(target, options, op.down) && op.down.rows % 4 == 0;
}

bool has_kernel(const Target& target, const Options& options, const Graph& graph, const Group& group) {
  const Node& node = graph[group.source];
  const auto* moe = std::get_if<op::Moe>(&node.op);
  const bool as_rows = !group.computes_source || node.is<op::KeepOutputs>() ||
                       (moe != nullptr && experts_on_tiles(target, options, *moe));
  if (as_rows) return group.stages.empty() || RowProgram::takes(node.width, group.stages);
  if (node.is<op::Matmul>() && !can_pack(*node.matrices()[0])) return false;
  if (node.is<op::Matmul, op::Moe>()) return group.elementwise() && group.operands() <= Elementwise::kOperands;
  return group.stages.empty() && (node.is<op::Attention>() || own_kernel(node, target));
}

class Lowering final : public plan::Backend<Stage> {
 public:
  Lowering(Plans& plans, const Target& target, const Options& options)
      : plan_(plans.all[static_cast<int>(target.workload)]),
        graph_(plans.decomposed.graph),
        origins_(plans.decomposed.origins),
        constants_(plans.constants),
        target_(target),
        options_(options),
        results_(graph_.size()) {}

  [[nodiscard]] bool supports(const Graph& graph, const Group& group) const override {
    const bool given_away = group.computes_source && options_.host_nodes.contains(origins_[group.source]);
    return !given_away && has_kernel(target_, options_, graph, group);
  }

  [[nodiscard]] size_t state_bytes(Value value) const override {
    if (graph_[value].is<op::Attention>()) return attention_spec(value).page_bytes();
    const std::unique_ptr<NodeKernel> kernel = own_kernel(graph_[value], target_);
    if (!kernel) unsupported(fmt::format("the recurrent operator of width {}", graph_[value].width));
    return round_up<size_t>(kernel->state_bytes(), 128);
  }

  std::vector<Stage> lower(std::span<const Group> groups) override {
    upload_tables();
    for (const Group& group : groups) {
      here_ = group.computes_source ? group.source : group.result;
      Result& result = results_[group.result] = lower(group);
      result.value = group.result;
      result.width = graph_[group.result].width;
      result.readers = group.readers;
    }
    download_logits();
    return std::move(stages_);
  }

  bool join(Stage& stage, Stage& other) const override {
    if (!stage.kernel || !other.kernel || !stage.kernel->absorb(*other.kernel)) return false;
    stage.results.insert(stage.results.end(), other.results.begin(), other.results.end());
    return true;
  }

 private:
  struct Result {
    Value value = -1;  // none for a step within an operator
    int width = 0;
    int readers = 1;
    std::optional<RowProgram> rows;    // what is put off: this,
    std::optional<MatmulSpec> matmul;  // or this
    Result* matmul_input = nullptr;
    std::map<Form, Operand> forms;
    Operand replayed;
  };

  // Buffers and stages

  static BufferId id(Operand buffer) { return static_cast<BufferId>(buffer.index); }

  [[nodiscard]] int capacity() const {
    const int most = target_.rows == Count::tokens ? options_.step_tokens : options_.step_outputs;
    if (target_.workload == Workload::chunk) return most;
    return std::min(most, target_.workload == Workload::one ? 1 : kFewTokens);
  }

  // Only buffers of one size and sort of contents share memory, so that stale contents are always valid ones.
  Operand add_buffer(size_t bytes, int contents, Home home = kDevice, Buffer::Use use = Buffer::Use::inner) {
    bytes = round_up<size_t>(bytes, 256);
    plan_.buffers.push_back({bytes, home, kinds_.try_emplace({contents, bytes}, kinds_.size()).first->second, use});
    return {Operand::Kind::buffer, plan_.buffers.size() - 1};
  }

  Operand add_rows(Form form, int width, Home home = kDevice, Buffer::Use use = Buffer::Use::inner) {
    return add_buffer(size_t{1} * capacity() * row_bytes(form, width), static_cast<int>(form), home, use);
  }

  Operand constant(const Matrix& matrix) { return constants_.add(&matrix, 0, {&matrix, here_}); }
  Operand constant(In floats) {
    return floats.empty() ? Operand{}
                          : constants_.add(floats.data(), 0, {std::vector(floats.begin(), floats.end()), here_});
  }

  Stage& emit(std::unique_ptr<Kernel> kernel) {
    const Code code = kernel->default_code();
    Stage& stage = stages_.emplace_back(Stage{{.section = section_, .follows = code.merges}, std::move(kernel)});
    for (const Operand operand : code.arguments) {
      if (operand.kind != Operand::Kind::buffer) continue;
      (std::ranges::count(code.results, operand) > 0 ? stage.writes : stage.reads).push_back(id(operand));
    }
    return stage;
  }

  // A node's result, from the stage just emitted.
  Result held(Value value, Operand buffer) {
    if (value >= 0) stages_.back().results.push_back({value, id(buffer)});
    return {.forms = {{Form::floats, buffer}}};
  }

  // Between the host and the device

  // Kernels read the tables before they wait for the launch before theirs. That is safe because this launch is followed
  // by one that reads nothing of them: the one that brings the host's rows.
  void upload_tables() {
    for (size_t table = 0; table < kTables; ++table) {
      const auto count = static_cast<Count>(table);
      if (count >= Count::window_tokens && plan_.state.layout.window == 0) break;
      const CopySpec spec{{Operand::Kind::host_table, table}, Operand::table(count), count, kRecordBytes[table]};
      emit(std::make_unique<CopyKernel>(target_, spec));
    }
    section_ = kBody;
  }

  void download_logits() {
    if (section_ != kHead) fail("a graph for a GPU needs a KeepOutputs node");
    const int width = results_.back().width;
    Operand maxima;
    if (graph_.nodes().back().is<op::Matmul>())
      plan_.maxima = id(maxima = add_rows(Form::floats, ceil_div(width, kRunLogits), kHost, Buffer::Use::output));
    const Operand logits = copy(floats(results_.back()), width, kHost, maxima);
    plan_.buffers[plan_.logits = id(logits)].use = Buffer::Use::output;
    held(graph_.size() - 1, logits);
  }

  Operand copy(Operand from, int width, Home home, Operand maxima = {}) {
    const Operand to = add_rows(Form::floats, width, home);
    emit(std::make_unique<CopyKernel>(target_,
                                      CopySpec{from, to, target_.rows, row_bytes(Form::floats, width), maxima, width}));
    return to;
  }

  // A node without inputs is computed before the step. For any other, the device stops and waits.
  Result on_host(Value value) {
    const Node& node = graph_[value];
    const Operand result =
        add_rows(Form::floats, node.width, kHost, node.inputs.empty() ? Buffer::Use::input : Buffer::Use::inner);
    if (node.inputs.empty()) {
      plan_.host_rows.push_back({value, id(result)});
    } else {
      Stage stage{{.writes = {id(result)}, .section = section_}, nullptr, value};
      for (const Value input : node.inputs)
        stage.reads.push_back(id(copy(floats(results_[input]), graph_[input].width, kHost)));
      stages_.push_back(std::move(stage));
    }
    return held(value, copy(result, node.width, kDevice));
  }

  // What has been put off

  Operand floats(Result& result) { return form(result, Form::floats); }
  RowProgram plain(Result& result) { return {.width = result.width, .x = floats(result)}; }

  // The buffer that holds a result in some form, emitting whatever that takes.
  Operand form(Result& result, Form wanted) {
    if (result.matmul) emit_matmul(result, wanted);
    if (result.forms.contains(wanted)) return result.forms[wanted];
    const RowProgram program = wanted == Form::floats ? *result.rows : program_for(result, wanted);
    if (result.width % 4 != 0 && !program.indices) unsupported(fmt::format("rows of {}", result.width));
    const Operand buffer = result.forms[wanted] = add_rows(wanted, result.width);
    emit(std::make_unique<RowsKernel>(target_, RowsSpec{program, wanted, buffer}));
    if (wanted == Form::floats) held(result.value, buffer);
    return buffer;
  }

  // What a reader that wants this form should run. Several readers may each repeat a norm, but a sum is worth keeping.
  RowProgram program_for(Result& result, Form wanted) {
    const bool usable = result.rows && !result.forms.contains(Form::floats) &&
                        (result.readers == 1 || (result.rows->weight && result.rows->scale_comes_last())) &&
                        (wanted != Form::bytes || result.rows->run % 32 == 0);
    return usable ? *result.rows : plain(result);
  }

  void emit_matmul(Result& result, Form wanted) {
    MatmulSpec spec = *std::exchange(result.matmul, std::nullopt);
    Result& x = *result.matmul_input;
    const bool tiled =
        spec.routing == Routing::dense ? on_tiles(target_, options_, *spec.weight) : static_cast<bool>(spec.lists);
    const Form taken = tiled ? Form::halves : GemvKernel::input_form(*spec.weight);
    if (!tiled && GemvKernel::takes_prologue(target_, spec)) {
      spec.prologue = program_for(x, taken);
    } else {
      spec.x = form(x, taken);
    }
    spec.half_result = tiled && wanted == Form::halves && result.readers == 1;
    const Form given = spec.half_result ? Form::halves : Form::floats;
    spec.result = result.forms[given] = add_rows(given, result.width);
    tiled ? emit(std::make_unique<GemmKernel>(target_, spec)) : emit(std::make_unique<GemvKernel>(target_, spec));
    if (given == Form::floats) held(result.value, spec.result);
  }

  // Groups

  Result lower(const Group& group) {
    if (!supports(graph_, group)) return on_host(group.result);
    const Node& node = graph_[group.source];
    Result result = !group.computes_source ? Result{.rows = plain(results_[group.source])}
                                           : std::visit([&](const auto& op) { return lower(op, node); }, node.op);
    if (group.gate) {
      const auto& gate = std::get<op::Matmul>(graph_[*group.gate].op);
      result.matmul->gate_matrix = constant(gate.weight);
      result.matmul->gate_bias = constant(gate.bias);
    }
    for (const plan::Stage& stage : group.stages) {
      std::vector<Elementwise::Input> operands;
      for (const auto& [width, rows, weight] : stage.operands) {
        const Operand at = rows == group.gate ? Operand{} : rows >= 0 ? floats(results_[rows]) : constant(weight);
        operands.push_back({at, width, rows >= 0});
      }
      if (result.rows) result.rows->append(stage, operands);
      if (result.matmul) result.matmul->epilogue = {std::get<Expr>(stage.op), operands};
    }
    return result;
  }

  Result lower(const op::KeepOutputs& /*op*/, const Node& node) {
    const Operand kept = floats(results_[node.inputs[0]]);
    plan_.buffers[kept.index].memory = kKept;
    target_.rows = Count::outputs;
    section_ = kHead;
    return {.rows = RowProgram{.width = node.width, .x = kept, .indices = Operand::table(Count::outputs)}};
  }

  Result matmul(MatmulSpec spec, const Matrix& weight, In bias, Result& x) {
    spec.weight = &weight;
    spec.matrix = constant(weight);
    spec.bias = constant(bias);
    return {.width = spec.result_width(), .matmul = spec, .matmul_input = &x};
  }

  Result lower(const op::Matmul& op, const Node& node) {
    return matmul({}, op.weight, op.bias, results_[node.inputs[0]]);
  }

  Result lower(const op::Moe& op, const Node& node) {
    MatmulSpec spec{.weight = &op.up,
                    .routing = Routing::gather,
                    .router = {&op, floats(results_[node.inputs[1]]), constant(op.scales)}};
    const bool tiled = experts_on_tiles(target_, options_, op);
    if (tiled) {
      spec.list_capacity = capacity() + 1;
      spec.choices = add_buffer(size_t{8} * capacity() * op.used, kOtherContents);
      spec.lists = add_buffer(size_t{4} * spec.list_capacity * op.up.count, kOtherContents + 1);
      for (const bool lists : {false, true}) emit(std::make_unique<RouteKernel>(target_, spec, lists));
    }

    Result& x = results_[node.inputs[0]];
    Result& hidden = inner_.emplace_back(matmul(spec, op.up, op.up_bias, x));
    Result gates = matmul(spec, op.gate, op.gate_bias, x);
    const Expr activation = op::gate(op.activation).expression;
    if (op.up.type == op.gate.type) {
      hidden.matmul->gate_matrix = gates.matmul->matrix;
      hidden.matmul->gate_bias = gates.matmul->bias;
      hidden.matmul->epilogue = {activation};
    } else {
      hidden = {.width = gates.width, .rows = plain(hidden)};
      hidden.rows->before = {activation, {{floats(gates), gates.width, true}}};
    }

    spec.routing = Routing::scatter;
    Result down = matmul(spec, op.down, op.down_bias, hidden);
    if (!tiled) return down;
    down.width *= op.used;  // on tiles, each expert writes a row of its own
    return {.rows = RowProgram{.width = node.width, .x = floats(down), .terms = op.used}};
  }

  [[nodiscard]] AttentionSpec attention_spec(Value value) const {
    return {std::get<op::Attention>(graph_[value].op), layer_cache_bits(graph_, value, options_.cache_bits)};
  }

  Result lower(const op::Attention& op, const Node& node) {
    // A step has one table of splits for each kind of KV cache.
    const op::Attention& like = *attention_.emplace(op.state().kind, &op).first->second;
    if (std::tie(op.heads, op.kv_heads, op.head_size, op.window) !=
        std::tie(like.heads, like.kv_heads, like.head_size, like.window)) {
      unsupported("attention of more than one shape with a window, or without");
    }

    AttentionSpec spec = attention_spec(here_);
    spec.page_at = plan_.state.offsets[here_];
    spec.sinks = constant(op.sinks);
    for (int i = 0; i < 3; ++i) {
      Result& x = results_[node.inputs[i]];
      const bool as_prologue = x.readers == 1 && x.rows && x.rows->scale_comes_last() && stores_heads_of(*x.rows, op);
      spec.inputs[i] = as_prologue ? *x.rows : plain(x);
    }
    spec.slots = 2 * capacity() + kSpareSlots;
    spec.queries = add_buffer(size_t{1} * capacity() * spec.query_row_bytes(), kOtherContents + 2);
    spec.partials = add_buffer(size_t{1} * spec.slots * spec.partial_row_bytes(), kOtherContents + 3);
    spec.result = add_rows(Form::floats, node.width);
    for (auto& kernel : attention_kernels(target_, spec)) emit(std::move(kernel));
    return held(here_, spec.result);
  }

  // Any operator with a NodeKernel.
  Result lower(const auto& /*op*/, const Node& node) {
    const auto emit_over = [&](std::vector<Operand> inputs) {
      std::unique_ptr<NodeKernel> kernel = own_kernel(node, target_);
      kernel->inputs = std::move(inputs);
      for (auto& weight : kernel->packed_weights())
        kernel->weights.push_back(constants_.add(&node, kernel->weights.size() + 1, {std::move(weight), here_}));
      kernel->state_at = plan_.state.offsets[here_];
      const Operand result = kernel->result = add_rows(Form::floats, node.width);
      emit(std::move(kernel));
      return result;
    };

    std::vector<Operand> inputs;
    std::vector<Operand> drafted;
    for (const Value& input : node.inputs) {
      inputs.push_back(floats(results_[input]));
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
  Operand drafted_rows(const Value& input) {
    Result& x = results_[input];
    if (x.replayed) return x.replayed;
    const Operand saved = constants_.add(&input, 0, {size_t{kStepDrafts} * row_bytes(Form::floats, x.width), here_});
    if (target_.workload == Workload::one) return saved;
    const RowProgram program{.width = x.width, .x = floats(x), .indices = Operand::table(Count::drafts)};
    emit(std::make_unique<RowsKernel>(Target{target_.device, Workload::few, Count::drafts},
                                      RowsSpec{program, Form::floats, saved}));
    return saved;
  }

  Plan& plan_;
  const Graph& graph_;
  const std::vector<Value>& origins_;
  Constants& constants_;
  Target target_;
  const Options& options_;

  Value here_ = 0;  // the node that is being lowered
  Section section_ = kUpload;
  Operand last_replay_;
  std::vector<Stage> stages_;
  std::vector<Result> results_;  // [value]
  std::deque<Result> inner_;
  std::map<std::pair<int, size_t>, int> kinds_;
  std::map<StateKind, const op::Attention*> attention_;
};

void find_checked_values(Plan& plan) {
  std::map<BufferId, std::vector<Value>> of_buffer;
  for (Stage& stage : std::views::reverse(plan.launches)) {
    for (const BufferId write : stage.writes) {
      const auto held = std::ranges::find(stage.results, write, &Held::buffer);
      std::ranges::copy(held != stage.results.end() ? std::vector{held->value} : of_buffer[write],
                        std::back_inserter(stage.checked_values));
    }
    for (const BufferId read : stage.reads)
      std::ranges::copy(stage.checked_values, std::back_inserter(of_buffer[read]));
  }
}

}  // namespace

Plans::Plans(const Graph& whole, const Properties& device, const Options& options)
    : decomposed(plan::decompose(whole, std::bind_front(has_kernel, Target{&device}, std::cref(options)))) {
  for (const Workload workload : kPlanned) {
    Plan& own = all[static_cast<int>(workload)];
    Lowering lowering(*this, {&device, workload}, options);
    plan::build(own, decomposed.graph, lowering);
    find_checked_values(own);
  }
}

}  // namespace hone::gpu
