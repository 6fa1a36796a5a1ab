// A value with one reader is left pending, and that reader may add itself to the part that will compute it:
//
//   row operator after row operator   one row program, which also quantises for the matmuls that read it
//   a gate of two like matmuls       one gated matmul
//   a matmul times a sigmoid scalar  its epilogue
//   a matmul plus anything           its epilogue

#include <algorithm>
#include <deque>
#include <optional>

#include "backend/cpu/plan.h"

namespace hone::cpu {
namespace {

using Format = std::optional<abi::InputFormat>;  // or floats

struct Result {
  int width = 0;
  int rows_per_token = 1;
  int readers = 1;
  std::optional<Part> pending;
  std::optional<size_t> row_launch;  // the row program that gave it, which can write further forms
  std::vector<std::pair<Format, BufferId>> forms;

  // What is pending, if a reader may change it.
  template <class What>
  What* open() {
    return readers == 1 && pending ? std::get_if<What>(&pending->what) : nullptr;
  }
  [[nodiscard]] bool reads(part::Matmul::Reads slot) const { return pending->reads[slot] != kNoBuffer; }
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : graph_(graph) {
    std::vector<int> readers(graph.nodes().size());
    for (const Node& node : graph.nodes()) {
      for (const Value input : node.inputs) ++readers[input];
    }
    if (graph.hidden()) ++readers[*graph.hidden()];
    for (const Node& node : graph.nodes()) {
      Result result = std::visit([&](const auto& op) { return lower(op, node); }, node.op);
      result.width = node.width;
      result.readers = readers[results_.size()];
      results_.push_back(std::move(result));
    }
    if (graph.hidden()) plan_.hidden = floats(results_[*graph.hidden()]);
    plan_.logits = floats(results_.back());
  }

  Plan take() { return std::move(plan_); }

 private:
  Result& input(const Node& node, int index) { return results_[node.inputs[index]]; }

  BufferId floats(Result& result) { return form(result, std::nullopt); }

  // The buffer that holds a result in some form, emitting whatever that takes.
  BufferId form(Result& result, const Format& format) {
    if (result.pending) emit(result);
    for (const auto& [known, buffer] : result.forms) {
      if (known == format) return buffer;
    }
    const auto outputs = [&] { return plan_.launches[*result.row_launch][0].writes.size(); };
    // The last output is kept for floats, from which a second program can make any further forms.
    if (!result.row_launch || (format && outputs() + 1 >= abi::kMaxRowOutputs)) {
      result.pending = Part{part::Rows{{result.width}}, {floats(result)}};
      emit(result);
    }
    Part& part = plan_.launches[*result.row_launch][0];
    std::get<part::Rows>(part.what).program.outputs.push_back(format);
    part.writes.push_back(add_form(result, format));
    return part.writes.back();
  }

  BufferId add_form(Result& result, const Format& format) {
    const size_t bytes = format ? input_row_bytes(*format, result.width) : abi::float_row_bytes(result.width);
    plan_.buffers.push_back({bytes, result.rows_per_token});
    return result.forms.emplace_back(format, static_cast<BufferId>(plan_.buffers.size()) - 1).second;
  }

  void emit(Result& result) {
    Part part = *std::exchange(result.pending, std::nullopt);
    if (std::holds_alternative<part::Rows>(part.what)) {
      result.row_launch = plan_.launches.size();
    } else {
      part.writes = {add_form(result, std::nullopt)};
    }
    // Experts add to their output one after another, so it must start as the residual.
    const auto* matmul = std::get_if<part::Matmul>(&part.what);
    if (matmul != nullptr && matmul->spec.routing == MatmulSpec::Routing::scatter) {
      const BufferId residual = std::exchange(part.reads[part::Matmul::residual], part.writes[0]);
      plan_.launches.push_back({{part::Copy{}, {residual}, part.writes}});
    }
    plan_.launches.push_back({std::move(part)});
  }

  // A part that reads floats and writes floats.
  Result plain(decltype(Part::what) what, const Node& node) {
    Part part{std::move(what)};
    for (const Value value : node.inputs) part.reads.push_back(floats(results_[value]));
    return {.pending = std::move(part)};
  }

  Result add_stage(Result& x, RowProgram::Stage stage, Result* operand) {
    const BufferId buffer = operand != nullptr ? floats(*operand) : kNoBuffer;
    const auto* rows = x.open<part::Rows>();
    const bool extends = rows != nullptr && rows->program.stages.size() < abi::kMaxStages;
    Part part = extends ? *x.pending : Part{part::Rows{{x.width}}, {floats(x)}};
    std::get<part::Rows>(part.what).program.stages.push_back(std::move(stage));
    part.reads.push_back(buffer);
    return {.width = x.width, .rows_per_token = x.rows_per_token, .pending = std::move(part)};
  }

  Result matmul(const Matrix& weight, std::span<const float> bias, Result& x, MatmulSpec::Routing routing, int used,
                BufferId route) {
    const MatmulSpec spec{weight.type, weight.rows, weight.columns, false, routing, weight.count, used};
    Part part{part::Matmul{spec, &weight, nullptr, bias},
              {form(x, input_format(weight.type)), kNoBuffer, kNoBuffer, route}};
    return {.width = weight.rows,
            .rows_per_token = routing == MatmulSpec::Routing::gather ? used : 1,
            .pending = std::move(part)};
  }

  // A pending matmul whose epilogue has not yet reached the scale or the residual.
  static part::Matmul* unscaled(Result& result) {
    auto* matmul = result.open<part::Matmul>();
    const bool taken = matmul == nullptr || matmul->spec.routing == MatmulSpec::Routing::scatter ||
                       result.reads(part::Matmul::residual) || result.reads(part::Matmul::scale_logits);
    return taken ? nullptr : matmul;
  }

  Result gate(Activation activation, Result& x, Result& gates) {
    part::Matmul* main = unscaled(x);
    const part::Matmul* other = unscaled(gates);
    const auto bare = [](const part::Matmul* p) { return p != nullptr && p->gate == nullptr && p->cap == 0; };
    if (bare(main) && bare(other) && x.width == gates.width && main->spec.type == other->spec.type &&
        x.pending->reads == gates.pending->reads) {
      main->gate = other->weight;
      main->gate_bias = other->bias;
      main->activation = activation;
      main->spec.gated = true;
      return x;
    }
    if (activation == Activation::sigmoid && main != nullptr && gates.width == 1) {
      x.pending->reads[part::Matmul::scale_logits] = floats(gates);
      return x;
    }
    return add_stage(x, {op::Gate{activation}, gates.width}, &gates);
  }

  Result lower(const op::Embedding& op, const Node& node) { return plain(part::Embedding{&op}, node); }
  Result lower(const op::Input& op, const Node& node) {
    return plain(part::Input{op.width, static_cast<Value>(results_.size())}, node);
  }
  Result lower(const op::RopeTable& op, const Node& node) { return plain(part::RopeTable{&op}, node); }
  Result lower(const op::KeepOutputs& /*op*/, const Node& node) { return plain(part::Keep{}, node); }
  Result lower(const op::Conv1d& op, const Node& node) { return plain(part::Conv1d{&op, node.width}, node); }
  Result lower(const op::DeltaRule& op, const Node& node) { return plain(part::Delta{&op}, node); }
  Result lower(const op::Gate& op, const Node& node) { return gate(op.activation, input(node, 0), input(node, 1)); }

  Result lower(const op::Attention& op, const Node& node) {
    return plain(part::Attention{&op, graph_.state_owner(static_cast<Value>(results_.size()))}, node);
  }

  Result lower(const op::RmsNorm& op, const Node& node) {
    return add_stage(input(node, 0), {op, static_cast<int>(op.weight.size())}, nullptr);
  }

  Result lower(const op::Rope& op, const Node& node) {
    return add_stage(input(node, 0), {op, input(node, 1).width}, &input(node, 1));
  }

  Result lower(const op::Matmul& op, const Node& node) {
    Result result = matmul(op.weight, op.bias, input(node, 0), MatmulSpec::Routing::dense, 1, kNoBuffer);
    result.open<part::Matmul>()->cap = op.cap;
    return result;
  }

  Result lower(const op::Add& op, const Node& node) {
    Result& stream = input(node, 0);
    Result& branch = input(node, 1);
    if (branch.open<part::Rows>() != nullptr) return add_stage(branch, {op, stream.width}, &stream);
    if (op.scale != 1 || branch.open<part::Matmul>() == nullptr || branch.reads(part::Matmul::residual)) {
      return add_stage(stream, {op, branch.width}, &branch);
    }
    branch.pending->reads[part::Matmul::residual] = floats(stream);
    return branch;
  }

  Result lower(const op::Moe& op, const Node& node) {
    Result choice{.width = 1, .pending = Part{part::Route{&op}, {floats(input(node, 1))}}};
    const BufferId route = floats(choice);
    Result up = matmul(op.up, op.up_bias, input(node, 0), MatmulSpec::Routing::gather, op.used, route);
    Result gates = matmul(op.gate, op.gate_bias, input(node, 0), MatmulSpec::Routing::gather, op.used, route);
    Result hidden = gate(op.activation, up, gates);
    return matmul(op.down, op.down_bias, hidden, MatmulSpec::Routing::scatter, op.used, route);
  }

  const Graph& graph_;
  Plan plan_;
  std::deque<Result> results_;  // [value]
};

}  // namespace

Plan fuse(const Graph& graph) { return Fuser(graph).take(); }

}  // namespace hone::cpu
