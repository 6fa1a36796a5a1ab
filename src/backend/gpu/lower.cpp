// Row operators are put off, and gather into a program that each reader runs as its prologue or has run for it. A
// matmul with one reader is put off too, and that reader may join it: as its gate, its sigmoid scale or its
// residual.

#include <algorithm>
#include <deque>
#include <tuple>

#include "backend/gpu/kernels/attention.h"
#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/kernels/packing.h"
#include "backend/gpu/kernels/recurrent.h"
#include "backend/gpu/plan.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "base/overloaded.h"
#include "graph/maxima.h"
#include "plan/cache_bits.h"

namespace hone::gpu {
namespace {

using Routing = MatmulSpec::Routing;
constexpr int kSpareSlots = 512;  // for attention's shares, beyond two for each token
constexpr int kOtherKind = 8;     // of buffer, after the forms of rows

struct Result {
  Value value = -1;  // none for a step within an operator
  int width = 0;
  int readers = 1;
  std::optional<RowProgram> rows;
  std::optional<MatmulSpec> matmul;
  Result* matmul_input = nullptr;
  std::map<Form, Operand> forms;
  Operand replayed;

  // What is put off, if a reader may change it.
  MatmulSpec* open_matmul() { return readers == 1 && matmul ? &*matmul : nullptr; }
};

class Fuser {
 public:
  Fuser(const Graph& graph, const Target& target, const Options& options, Constants& constants)
      : graph_(graph), target_(target), options_(options), constants_(constants) {
    std::vector<int> readers(graph.nodes().size());
    for (const Node& node : graph.nodes()) {
      for (const Value input : node.inputs) ++readers[input];
    }
    upload_tables();
    for (const Node& node : graph.nodes()) {
      Result result = std::visit([&](const auto& op) { return lower(op, node); }, node.op);
      result.value = here();
      result.width = node.width;
      result.readers = readers[here()];
      results_.push_back(std::move(result));
    }
    if (target_.rows != Count::outputs) fail("a graph for a GPU needs a KeepOutputs node");
    const int width = results_.back().width;
    if (std::holds_alternative<op::Matmul>(graph.nodes().back().op)) {
      plan_.maxima = add_rows(Form::floats, ceil_div(width, kRunLogits), Buffer::Home::host);
    }
    plan_.logits = copy(floats(results_.back()), width, Buffer::Home::host, plan_.maxima);
    stages().back().results = {{results_.back().value, plan_.logits}};
  }

  Plan take() { return std::move(plan_); }

 private:
  [[nodiscard]] Value here() const { return static_cast<Value>(results_.size()); }
  Result& input(const Node& node, int index) { return results_[node.inputs[index]]; }
  std::vector<Stage>& stages() { return target_.rows == Count::tokens ? plan_.body : plan_.head; }

  [[nodiscard]] int capacity() const {
    const int most = target_.rows == Count::tokens ? options_.step_tokens : options_.step_outputs;
    return std::min(most, target_.workload == Workload::one   ? 1
                          : target_.workload == Workload::few ? kFewTokens
                                                              : most);
  }

  Operand add_buffer(size_t bytes, int kind, Buffer::Home home = Buffer::Home::device) {
    plan_.buffers.push_back({round_up<size_t>(bytes, 256), home, kind});
    return {Operand::Kind::buffer, plan_.buffers.size() - 1};
  }

  Operand add_rows(Form form, int width, Buffer::Home home = Buffer::Home::device) {
    return add_buffer(size_t{1} * capacity() * row_bytes(form, width), static_cast<int>(form), home);
  }

  static Stage stage_of(std::unique_ptr<Kernel> kernel) {
    const Code code = kernel->default_code();
    Stage stage{.kernel = std::move(kernel), .merges = code.merges};
    for (const Operand operand : code.arguments) {
      if (operand.kind != Operand::Kind::buffer) continue;
      (std::ranges::count(code.results, operand) > 0 ? stage.writes : stage.reads).push_back(operand);
    }
    return stage;
  }

  void emit(std::unique_ptr<Kernel> kernel) { stages().push_back(stage_of(std::move(kernel))); }

  // The result of the stage just emitted.
  Result held(Operand buffer) {
    stages().back().results.push_back({here(), buffer});
    return {.forms = {{Form::floats, buffer}}};
  }

  void upload_tables() {
    const auto windowed = [](const Node& node) {
      const auto* attend = std::get_if<op::Attention>(&node.op);
      return attend != nullptr && attend->window > 0;
    };
    for (size_t table = 0; table < kTables; ++table) {
      const auto count = static_cast<Count>(table);
      if (count >= Count::window_tokens && std::ranges::none_of(graph_.nodes(), windowed)) break;
      const CopySpec spec{{Operand::Kind::host_table, table}, Operand::table(count), count, kRecordBytes[table]};
      const CopyKernel kernel(target_, spec);
      table == 0 ? emit(std::make_unique<CopyKernel>(kernel)) : void(stages().back().kernel->absorb(kernel));
    }
  }

  Operand copy(Operand from, int width, Buffer::Home home, Operand maxima = {}) {
    const Operand to = add_rows(Form::floats, width, home);
    emit(std::make_unique<CopyKernel>(target_,
                                      CopySpec{from, to, target_.rows, row_bytes(Form::floats, width), maxima, width}));
    return to;
  }

  Result from_host(const Node& node) {
    plan_.host_rows.push_back({here(), add_rows(Form::floats, node.width, Buffer::Home::host)});
    return held(copy(plan_.host_rows.back().buffer, node.width, Buffer::Home::device));
  }

  Operand floats(Result& result) { return form(result, Form::floats); }

  // The buffer that holds a result in some form, emitting whatever that takes.
  Operand form(Result& result, Form wanted) {
    if (result.matmul) emit_matmul(result, wanted);
    if (result.forms.contains(wanted)) return result.forms[wanted];
    const RowProgram program = wanted == Form::floats ? *result.rows : program_for(result, wanted);
    if (result.width % 4 != 0 && !program.indices) unsupported(fmt::format("rows of {}", result.width));
    const Operand buffer = result.forms[wanted] = add_rows(wanted, result.width);
    emit(std::make_unique<RowsKernel>(target_, RowsSpec{program, wanted, buffer}));
    if (wanted == Form::floats && result.value >= 0) stages().back().results.push_back({result.value, buffer});
    return buffer;
  }

  Operand constant_if_any(const std::vector<float>& floats) {
    return floats.empty() ? Operand{} : constants_.add(here(), &floats, floats);
  }

  static RowProgram plain(Result& result, Operand x) { return {.width = result.width, .x = x}; }

  // What a reader that wants this form should run. A sum with several readers is worth keeping.
  RowProgram program_for(Result& result, Form wanted) {
    const bool usable =
        result.rows && !result.forms.contains(Form::floats) &&
        (result.readers == 1 || (!result.rows->residual && (!result.rows->gathers() || result.rows->weight))) &&
        (wanted != Form::bytes || result.rows->run % 32 == 0);
    return usable ? *result.rows : plain(result, floats(result));
  }

  // The program to which an operator may be added, given whether it can follow what is there.
  template <class Follows>
  RowProgram extend(Result& x, Follows follows) {
    return x.readers == 1 && x.rows && !x.rows->residual && follows(*x.rows) ? *x.rows : plain(x, floats(x));
  }

  static Result matmul(MatmulSpec spec, Result& x) {
    return {.width = spec.result_width(), .matmul = spec, .matmul_input = &x};
  }

  [[nodiscard]] bool on_tiles(const Matrix& weight) const { return gpu::on_tiles(target_, options_, weight); }

  void emit_matmul(Result& result, Form wanted) {
    MatmulSpec spec = *std::exchange(result.matmul, std::nullopt);
    Result& x = *result.matmul_input;
    const bool tiled = spec.routing == Routing::dense ? on_tiles(*spec.weight) : static_cast<bool>(spec.lists);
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
    if (given == Form::floats && result.value >= 0) stages().back().results.push_back({result.value, spec.result});
  }

  // A matmul whose epilogue has not yet reached the scale or the residual.
  static MatmulSpec* unscaled(Result& result) {
    MatmulSpec* spec = result.open_matmul();
    return spec != nullptr && !spec->scale_logits && !spec->residual ? spec : nullptr;
  }

  Result gate(Activation activation, Result& x, Result& gates) {
    MatmulSpec* main = unscaled(x);
    const MatmulSpec* other = unscaled(gates);
    const auto bare = [](const MatmulSpec* p) {
      return p != nullptr && !p->gate_matrix && p->cap == 0 && p->routing != Routing::scatter;
    };
    if (bare(main) && bare(other) && x.width == gates.width && main->weight->type == other->weight->type &&
        x.matmul_input == gates.matmul_input) {
      main->gate_matrix = other->matrix;
      main->gate_bias = other->bias;
      main->activation = activation;
      return x;
    }
    if (activation == Activation::sigmoid && main != nullptr && gates.width == 1) {
      main->scale_logits = floats(gates);
      return x;
    }
    RowProgram program =
        extend(x, [&](const RowProgram& p) { return !p.gates && (!p.weight || activation != Activation::clamped); });
    program.gates = floats(gates);
    program.activation = activation;
    program.one_gate = gates.width == 1;
    return {.width = x.width, .rows = program};
  }

  Result lower(const op::Embedding& /*op*/, const Node& node) { return from_host(node); }
  Result lower(const op::RopeTable& /*op*/, const Node& node) { return from_host(node); }
  Result lower(const op::Input& /*op*/, const Node& node) { return from_host(node); }
  Result lower(const op::Gate& op, const Node& node) { return gate(op.activation, input(node, 0), input(node, 1)); }

  Result lower(const op::KeepOutputs& /*op*/, const Node& node) {
    const Operand kept = floats(input(node, 0));
    plan_.buffers[kept.index].home = Buffer::Home::kept;
    plan_.kept_bytes = plan_.buffers[kept.index].bytes;
    target_.rows = Count::outputs;
    return {.rows = RowProgram{.width = node.width, .x = kept, .indices = Operand::table(Count::outputs)}};
  }

  Result lower(const op::RmsNorm& op, const Node& node) {
    RowProgram program = extend(input(node, 0), [](const RowProgram& p) { return !p.weight && !p.angles && !p.gates; });
    program.weight = constants_.add(here(), &op, op.weight);
    program.run = static_cast<int>(op.weight.size());
    program.epsilon = op.epsilon;
    if (program.run % 4 != 0) unsupported(fmt::format("a norm of {}", program.run));
    return {.rows = program};
  }

  Result lower(const op::Rope& op, const Node& node) {
    RowProgram program =
        extend(input(node, 0), [&](const RowProgram& p) { return !p.angles && !p.gates && p.run % op.head_size == 0; });
    program.angles = floats(input(node, 1));
    program.rotation = op;
    program.turned = input(node, 1).width;
    if (op.head_size % 4 != 0 || program.turned % (op.pairs == op::Rope::Pairs::halves ? 8 : 4) != 0)
      unsupported(fmt::format("a rotation of {} in {}", program.turned, op.head_size));
    return {.rows = program};
  }

  Result lower(const op::Add& op, const Node& node) {
    Result& stream = input(node, 0);
    Result& branch = input(node, 1);
    if (MatmulSpec* spec = branch.open_matmul(); spec != nullptr && !spec->residual && op.scale == 1) {
      spec->residual = floats(stream);
      return branch;
    }
    RowProgram program = extend(branch, [](const RowProgram&) { return true; });
    const bool first = op.scale == 1 && !program.addend && !program.weight && !program.angles && !program.gates;
    (first ? program.addend : program.residual) = floats(stream);
    if (op.scale != 1) program.factor = constants_.add(here(), &op, {op.scale});
    return {.rows = program};
  }

  Result lower(const op::Matmul& op, const Node& node) {
    MatmulSpec spec{&op.weight, constants_.add(here(), op.weight)};
    spec.bias = constant_if_any(op.bias);
    spec.cap = op.cap;
    return matmul(spec, input(node, 0));
  }

  Result lower(const op::Moe& op, const Node& node) {
    if (options_.host_nodes.contains(here())) return experts_on_host(node);
    MatmulSpec spec{.weight = &op.up,
                    .routing = Routing::gather,
                    .router = {&op, floats(input(node, 1)), constant_if_any(op.scales)}};
    const bool tiled = on_tiles(op.up) && on_tiles(op.down) && op.down.rows % 4 == 0;
    if (tiled) {
      spec.list_capacity = capacity() + 1;
      spec.choices = add_buffer(size_t{8} * capacity() * op.used, kOtherKind);
      spec.lists = add_buffer(size_t{4} * spec.list_capacity * op.up.count, kOtherKind + 1);
      for (const bool lists : {false, true}) emit(std::make_unique<RouteKernel>(target_, spec, lists));
    }
    const auto of = [&](const Matrix& weight, const std::vector<float>& bias, Result& x) -> Result& {
      spec.bias = constant_if_any(bias);
      spec.weight = &weight;
      spec.matrix = constants_.add(here(), weight);
      return steps_.emplace_back(matmul(spec, x));
    };
    Result& up = of(op.up, op.up_bias, input(node, 0));
    Result& hidden = steps_.emplace_back(gate(op.activation, up, of(op.gate, op.gate_bias, input(node, 0))));
    spec.routing = Routing::scatter;
    Result& down = of(op.down, op.down_bias, hidden);
    if (!tiled) return down;
    // On tiles each expert writes a row of its own.
    down.width *= op.used;
    return {.rows = RowProgram{.width = node.width, .x = floats(down), .terms = op.used}};
  }

  Result experts_on_host(const Node& node) {
    Stage stage{.host_node = here()};
    for (const int i : {0, 1})
      stage.reads.push_back(copy(floats(input(node, i)), input(node, i).width, Buffer::Home::host));
    const Operand result = stage.writes.emplace_back(add_rows(Form::floats, node.width, Buffer::Home::host));
    stages().push_back(std::move(stage));
    return held(copy(result, node.width, Buffer::Home::device));
  }

  Result lower(const op::Attention& op, const Node& node) {
    // A step has one table of splits for each kind of state.
    const op::Attention& like = *attention_.emplace(op.state(), &op).first->second;
    if (std::tie(op.heads, op.kv_heads, op.head_size, op.window) !=
        std::tie(like.heads, like.kv_heads, like.head_size, like.window)) {
      unsupported("attention of more than one shape with a window, or without");
    }
    AttentionSpec spec{op, layer_cache_bits(graph_, here(), options_.cache_bits)};
    const auto [offset, is_new] = page_offsets_.try_emplace(graph_.state_owner(here()));
    if (is_new) offset->second = plan_.state.add_attention(spec.page_bytes(), op.window);
    spec.page_at = offset->second;
    spec.sinks = constant_if_any(op.sinks);
    for (int i = 0; i < 3; ++i) {
      spec.inputs[i] = extend(input(node, i), [&](const RowProgram& p) { return stores_heads_of(p, op); });
    }
    spec.slots = 2 * capacity() + kSpareSlots;
    spec.queries = add_buffer(size_t{1} * capacity() * spec.query_row_bytes(), kOtherKind + 2);
    spec.partials = add_buffer(size_t{1} * spec.slots * spec.partial_row_bytes(), kOtherKind + 3);
    spec.result = add_rows(Form::floats, node.width);
    for (auto& kernel : attention_kernels(target_, spec)) emit(std::move(kernel));
    return held(spec.result);
  }

  // Where an input's drafted rows are when they are replayed: saved by the step, or made by an earlier replay.
  Operand drafted_rows(const Node& node, int index) {
    Result& x = input(node, index);
    if (x.replayed) return x.replayed;
    const size_t bytes = size_t{kStepDrafts} * row_bytes(Form::floats, x.width);
    const Operand saved = constants_.add_room(here(), &node.inputs[index], bytes);
    if (target_.workload == Workload::one) return saved;
    const RowProgram program{.width = x.width, .x = floats(x), .indices = Operand::table(Count::drafts)};
    emit(std::make_unique<RowsKernel>(Target{target_.device, Workload::few, Count::drafts},
                                      RowsSpec{program, Form::floats, saved}));
    return saved;
  }

  // `inputs` are the spec's fields for the node's inputs.
  template <class Family, class Spec>
  Result recur(const Node& node, Spec spec, std::initializer_list<Operand Spec::*> inputs) {
    spec.state_at = std::exchange(plan_.state.recurrent_bytes,
                                  plan_.state.recurrent_bytes + round_up<size_t>(spec.state_bytes(), 128));
    Spec replay = spec;
    for (int index = 0; const auto field : inputs) {
      spec.*field = floats(input(node, index));
      replay.*field = drafted_rows(node, index++);
    }
    spec.result = add_rows(Form::floats, node.width);
    emit(std::make_unique<Family>(target_, spec));
    Result result = held(spec.result);
    result.replayed = replay.result = add_rows(Form::floats, node.width);
    if (target_.workload == Workload::few) plan_.replay.push_back(stage_of(std::make_unique<Family>(target_, replay)));
    return result;
  }

  Result lower(const op::Conv1d& op, const Node& node) {
    if (node.width % 4 != 0) unsupported(fmt::format("a convolution of {}", node.width));
    std::vector<float> by_tap(op.weight.size());
    for (size_t i = 0; i < by_tap.size(); ++i) by_tap[i % op.taps * node.width + i / op.taps] = op.weight[i];
    const Conv1dSpec spec{
        .channels = node.width, .taps = op.taps, .weights = constants_.add(here(), &op, std::move(by_tap))};
    return recur<Conv1dKernel>(node, spec, {&Conv1dSpec::x});
  }

  Result lower(const op::DeltaRule& op, const Node& node) {
    const DeltaSpec spec{.rule = &op,
                         .decay_rates = constants_.add(here(), &op.decay_rate, op.decay_rate),
                         .decay_biases = constants_.add(here(), &op.decay_bias, op.decay_bias)};
    return recur<DeltaKernel>(node, spec, {&DeltaSpec::qkv, &DeltaSpec::a, &DeltaSpec::b});
  }

  const Graph& graph_;
  Target target_;
  const Options& options_;
  Constants& constants_;
  Plan plan_;
  std::deque<Result> results_;  // [value]
  std::deque<Result> steps_;
  std::map<Value, size_t> page_offsets_;  // by the owner of the state
  std::map<StateKind, const op::Attention*> attention_;
};

}  // namespace

size_t Constant::bytes() const {
  const size_t bytes = std::visit(Overloaded{
                                      [](const Matrix* matrix) { return planes_of(*matrix).bytes * matrix->count; },
                                      [](const std::vector<float>& floats) { return 4 * floats.size(); },
                                      [](size_t room) { return room; },
                                  },
                                  what);
  return round_up<size_t>(bytes, 256);
}

Operand Constants::add(const void* key, Constant constant) {
  const auto [entry, is_new] = index_.emplace(key, all_.size());
  if (is_new) all_.push_back(std::move(constant));
  return {Operand::Kind::constant, entry->second};
}

int table_capacity(Count table, const Options& options) {
  if (table == Count::outputs) return options.step_outputs;
  if (table == Count::drafts) return kStepDrafts;
  return table == Count::pages
             ? kMostPages
             : options.step_tokens + (table == Count::splits || table == Count::window_splits ? kSpareSplits : 0);
}

bool on_tiles(const Target& target, const Options& options, const Matrix& weight) {
  return options.cache_bits < 32 && GemmKernel::serves(target, weight);
}

Plan fuse(const Graph& graph, const Target& target, const Options& options, Constants& constants) {
  return Fuser(graph, target, options, constants).take();
}

}  // namespace hone::gpu
