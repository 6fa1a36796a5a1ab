// Turns the planner's groups into parts. What is particular to the CPU is that a row program also quantises its result,
// in each format that the matmuls which read it want.
#include <deque>
#include <utility>

#include "backend/cpu/plan.h"
#include "base/fail.h"
#include "cpu_kernels.inc"
#include "plan/cache_bits.h"

namespace hone::cpu {
namespace {

using Format = std::optional<abi::InputFormat>;  // or floats
using Routed = MatmulSpec::Routing;
using plan::Group;

std::unique_ptr<Kernel> own_kernel(const Node& node, const Tier& tier) {
  return std::visit([&](const auto& op) -> std::unique_ptr<Kernel> { return kernel_for(op, tier); }, node.op);
}

bool has_kernel(const Tier& tier, const Graph& graph, const Group& group) {
  if (!group.computes_source) return group.operands() <= abi::kMaxOperands && group.stages.size() <= abi::kMaxOperands;
  const Node& node = graph[group.source];
  if (node.is<op::Matmul>()) return group.elementwise() && group.operands() <= abi::kMaxEpilogueOperands;
  // A head's results must be whole stripes, or they would run into the next head's.
  if (const auto* op = std::get_if<op::BatchedMatmul>(&node.op))
    return group.stages.empty() && op->weight.rows % abi::kWidestStripe == 0 && op->weight.columns % 2 == 0;
  if (group.stages.empty()) return node.is<op::Moe, op::Attention, op::KeepOutputs>() || own_kernel(node, tier);
  // Experts add to their output one after another, so it can start as a residual.
  return node.is<op::Moe>() && group.elementwise() && Epilogue{group.stages[0]} == Epilogue::residual() &&
         group.stages[0].operands[0].rows >= 0;
}

class Lowering final : public plan::Backend<Launch> {
 public:
  Lowering(Plan& plan, const Tier& tier, const PlanOptions& options)
      : plan_(plan), graph_(plan.graph), tier_(tier), options_(options), results_(graph_.size()) {}

  [[nodiscard]] bool supports(const Graph& graph, const Group& group) const override {
    const bool epilogue = group.computes_source && graph[group.source].is<op::Matmul>() && !group.stages.empty();
    return (options_.fuse || !epilogue) && has_kernel(tier_, graph, group);
  }

  [[nodiscard]] size_t state_bytes(Value value) const override {
    const std::unique_ptr<Kernel> kernel = whole_kernel(value);
    if (!kernel) fail("node {} has state, but no kernel for the CPU", value);
    return kernel->state_bytes();
  }

  std::vector<Launch> lower(std::span<const Group> groups) override {
    for (const Group& group : groups) results_[group.result] = lower(group);
    if (graph_.hidden()) plan_.hidden = output(*graph_.hidden(), 0);
    plan_.logits = output(graph_.size() - 1, 1);
    choose_kernels();

    std::vector<Launch> launches;
    for (Part& part : parts_) {
      Launch launch{{part.reads, part.writes}};
      std::erase(launch.reads, kNoBuffer);
      launch.name = part.kernel ? part.kernel->name() : "rows, on the host";
      launch.parts.push_back(std::move(part));
      launches.push_back(std::move(launch));
    }
    return launches;
  }

  bool join(Launch& launch, Launch& other) const override {
    launch.name += " + " + other.name;
    launch.parts.push_back(std::move(other.parts[0]));
    return true;
  }

 private:
  struct Result {
    int width = 0;
    int rows_per_token = 1;
    Part* rows = nullptr;  // the row program that gave it, which can write further formats
    std::vector<std::pair<Format, BufferId>> formats;
  };

  [[nodiscard]] std::unique_ptr<Kernel> whole_kernel(Value value) const {
    const auto* op = std::get_if<op::Attention>(&graph_[value].op);
    if (op == nullptr) return own_kernel(graph_[value], tier_);
    if (op->encoder) return std::make_unique<EncoderAttentionKernel>(tier_, *op, options_.packing.bf16_pairs);
    return std::make_unique<AttentionKernel>(tier_, *op, layer_cache_bits(graph_, value, options_.cache_bits));
  }

  BufferId add_buffer(Result& result, const Format& format) {
    const size_t bytes = format ? input_row_bytes(*format, result.width) : abi::float_row_bytes(result.width);
    plan_.buffers.push_back({.bytes = bytes * result.rows_per_token, .row_bytes = bytes});
    return result.formats.emplace_back(format, static_cast<BufferId>(plan_.buffers.size()) - 1).second;
  }

  // The buffer that holds a result in some format, adding whatever that takes.
  BufferId buffer(Result& result, const Format& format = std::nullopt) {
    for (const auto& [known, id] : result.formats) {
      if (known == format) return id;
    }
    // The last output is kept for floats, from which a second program can make any further formats.
    if (result.rows == nullptr || (format && result.rows->writes.size() + 1 >= abi::kMaxRowOutputs))
      result.rows = rows(result, {}, {}).rows;
    std::get<part::Rows>(result.rows->what).program.outputs.push_back(format);
    return result.rows->writes.emplace_back(add_buffer(result, format));
  }

  BufferId floats(Value value) { return value >= 0 ? buffer(results_[value]) : kNoBuffer; }

  BufferId output(Value value, int memory) {
    const BufferId id = floats(value);
    plan_.buffers[id].use = plan::Buffer::Use::output;
    plan_.buffers[id].memory = memory;
    return id;
  }

  // A part that writes floats.
  Result emit(Part part, int width, int rows_per_token = 1) {
    Result result{width, rows_per_token};
    part.writes = {add_buffer(result, std::nullopt)};
    parts_.push_back(std::move(part));
    return result;
  }

  Result rows(Result& x, std::vector<plan::Stage> stages, std::vector<BufferId> operands) {
    operands.insert(operands.begin(), buffer(x));
    parts_.push_back({part::Rows{{x.width, std::move(stages)}, x.rows_per_token}, std::move(operands)});
    return {x.width, x.rows_per_token, &parts_.back()};
  }

  Part matmul(const Matrix& weight, In bias, Result& x, Routed routing = Routed::dense, int used = 1,
              BufferId route = kNoBuffer) {
    const MatmulSpec spec{weight.type, weight.rows,     weight.columns,
                          false,       routing,         routing == Routed::dense ? 1 : weight.count,
                          used,        options_.packing};
    return {part::Matmul{spec, &weight, nullptr, bias}, {buffer(x, input_format(spec)), route}};
  }

  static void add_epilogue(Part& part, const plan::Stage& stage, const Matrix* gate = nullptr, In gate_bias = {}) {
    auto& matmul = std::get<part::Matmul>(part.what);
    matmul.epilogue = {stage, matmul.spec.gated = gate != nullptr};
    matmul.gate = gate;
    matmul.gate_bias = gate_bias;
  }

  Result lower(const Group& group) {
    const Node& node = graph_[group.result];
    if (!supports(graph_, group)) return whole(part::Whole{group.result}, node);

    std::vector<BufferId> operands;
    for (const plan::Stage& stage : group.stages) {
      for (const plan::Operand& operand : stage.operands)
        operands.push_back(operand.rows != group.gate ? floats(operand.rows) : kNoBuffer);
    }
    if (!group.computes_source) return rows(results_[group.source], group.stages, operands);

    const Node& source = graph_[group.source];
    if (const auto* op = std::get_if<op::Moe>(&source.op))
      return moe(*op, source, operands.empty() ? kNoBuffer : operands[0]);
    if (source.is<op::KeepOutputs>()) return whole(part::Keep{}, node);
    if (const auto* op = std::get_if<op::BatchedMatmul>(&source.op))
      return emit(matmul(op->weight, {}, results_[source.inputs[0]]), node.width);
    const auto* op = std::get_if<op::Matmul>(&source.op);
    if (op == nullptr) return whole(part::Whole{group.source}, node);

    Part part = matmul(op->weight, op->bias, results_[source.inputs[0]]);
    part.reads.insert(part.reads.end(), operands.begin(), operands.end());
    if (group.gate) {
      const auto& gate = std::get<op::Matmul>(graph_[*group.gate].op);
      add_epilogue(part, group.stages[0], &gate.weight, gate.bias);
    } else if (!group.stages.empty()) {
      add_epilogue(part, group.stages[0]);
    }
    return emit(std::move(part), node.width);
  }

  Result whole(decltype(Part::what) what, const Node& node) {
    Part part{std::move(what)};
    for (const Value input : node.inputs) part.reads.push_back(floats(input));
    return emit(std::move(part), node.width);
  }

  Result moe(const op::Moe& op, const Node& node, BufferId residual) {
    const BufferId route = emit({part::Route{&op}, {floats(node.inputs[1])}}, 1).formats[0].second;
    const auto gather = [&](const Matrix& weight, In bias) {
      return matmul(weight, bias, results_[node.inputs[0]], Routed::gather, op.used, route);
    };
    const plan::Stage activation{op.hidden().expression, std::vector<plan::Operand>(op.gated() ? 1 : 0, {op.up.rows})};

    Part up = gather(op.up, op.up_bias);
    const bool together = !op.gated() || (options_.fuse && op.up.type == op.gate.type);
    if (together) add_epilogue(up, activation, op.gated() ? &op.gate : nullptr, op.gate_bias);
    Result hidden = emit(std::move(up), op.up.rows, op.used);
    if (!together) {
      Result gates = emit(gather(op.gate, op.gate_bias), op.up.rows, op.used);
      hidden = rows(hidden, {activation}, {buffer(gates)});
    }

    Part down = matmul(op.down, op.down_bias, hidden, Routed::scatter, op.used, route);
    add_epilogue(down, Epilogue::residual().stage);
    Result sum = emit({part::Copy{}, {residual}}, node.width);
    down.writes = {down.reads.emplace_back(buffer(sum))};
    parts_.push_back(std::move(down));
    return sum;
  }

  // Matmuls that differ only in their rows and epilogues share a binary, which has all their epilogues.
  void choose_kernels() {
    std::map<std::pair<Type, int>, std::vector<Epilogue>> epilogues;
    for (const Part& part : parts_) {
      const auto* matmul = std::get_if<part::Matmul>(&part.what);
      if (matmul == nullptr) continue;
      auto& all = epilogues.try_emplace({matmul->spec.type, matmul->spec.columns}, Epilogue::common()).first->second;
      if (matmul->epilogue && std::ranges::count(all, *matmul->epilogue) == 0) all.push_back(*matmul->epilogue);
    }
    for (Part& part : parts_) {
      if (const auto* whole = std::get_if<part::Whole>(&part.what)) part.kernel = whole_kernel(whole->value);
      if (const auto* rows = std::get_if<part::Rows>(&part.what))
        part.kernel = std::make_shared<RowKernel>(rows->program);
      if (const auto* p = std::get_if<part::Matmul>(&part.what))
        part.kernel = std::make_shared<MatmulKernel>(tier_, p->spec, epilogues[{p->spec.type, p->spec.columns}]);
    }
  }

  Plan& plan_;
  const Graph& graph_;
  const Tier& tier_;
  PlanOptions options_;
  std::vector<Result> results_;  // [value]
  std::deque<Part> parts_;
};

}  // namespace

Plan::Plan(const Graph& whole, const Tier& tier, const PlanOptions& options)
    : graph(plan::decompose(whole, std::bind_front(has_kernel, tier)).graph) {
  Lowering lowering(*this, tier, options);
  plan::build(*this, graph, lowering);
  token_bytes = memory_bytes[0];
}

}  // namespace hone::cpu
