#include "backend/cpu/calls.h"

#include "backend/cpu/kernels/encoder_attention.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/node_kernel.h"
#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {
namespace {

template <class Action>
void for_each_row(Step& step, const Action& action) {
  constexpr int kTaskRows = 4;
  step.team.run(ceil_div(step.rows, kTaskRows), [&](int task) {
    for (int row = task * kTaskRows; row < std::min(step.rows, (task + 1) * kTaskRows); ++row) action(row);
  });
}

// Null for none.
std::shared_ptr<const Table> padded_biases(std::span<const float> biases, const Matrix& matrix) {
  if (biases.empty()) return nullptr;
  auto table = std::make_shared<Table>(Table::floats(matrix.count, matrix.rows));
  for (int i = 0; i < matrix.count; ++i)
    std::copy_n(&biases[size_t{1} * i * matrix.rows], matrix.rows, table->rows().at(i));
  return table;
}

// The operands of a part's stages. Those that are not weights are among its reads.
class Operands {
 public:
  Operands(std::span<const plan::Stage> stages, std::span<const BufferId> reads) : reads_(reads) {
    for (const plan::Stage& stage : stages) {
      for (const plan::Operand& operand : stage.operands) {
        std::vector<float>& weight = weights_.emplace_back(operand.weight.begin(), operand.weight.end());
        weight.resize(abi::padded(static_cast<int>(weight.size())));
      }
    }
  }

  void fill(const Step& step, abi::Rows* rows) {
    for (size_t i = 0; i < reads_.size(); ++i)
      rows[i] =
          reads_[i] != kNoBuffer ? step.buffer(reads_[i]) : abi::Rows{reinterpret_cast<char*>(weights_[i].data())};
  }

 private:
  std::span<const BufferId> reads_;
  std::vector<std::vector<float>> weights_;
};

// Each call keeps its own arguments, which must last until its launch ends.
class Binder {
 public:
  Binder(const Program& program, const Weights& weights, Calls& calls, const Part& part)
      : plan_(program.plan()), compiled_(program.compiled(part)), weights_(weights), calls_(calls), part_(part) {}

  Call operator()(const part::Whole& whole) const {
    const Node& node = plan_.graph[whole.value];
    const auto offset = static_cast<abi::Size>(plan_.state.offsets[whole.value]);
    if (const auto* op = std::get_if<op::Attention>(&node.op))
      return op->encoder ? encoder_attention() : attention(*op, offset);
    if (compiled_ != nullptr) return own_kernel(node, offset);

    return [&node, &part = part_](Step& step) {
      for_each_row(step, [&](int row) {
        ReferenceCall call{.out = Out(step.buffer(part.writes[0]).at(row), node.width),
                           .token = step.inputs.tokens[row]};
        for (size_t i = 0; i < node.inputs.size(); ++i)
          call.inputs.emplace_back(step.buffer(part.reads[i]).at(row), step.plan.graph[node.inputs[i]].width);
        node.reference(call);
      });
    };
  }

  Call operator()(const part::Keep& /*keep*/) const {
    return [&part = part_](Step& step) {
      const abi::Rows from = step.buffer(part.reads[0]);
      const abi::Rows to = step.buffer(part.writes[0]);
      step.rows = static_cast<int>(step.inputs.outputs.size());
      for (int row = 0; row < step.rows; ++row) std::memcpy(to.at(row), from.at(step.inputs.outputs[row]), to.stride);
    };
  }

  Call operator()(const part::Copy& /*copy*/) const {
    return [&part = part_](Step& step) {
      const abi::Rows from = step.buffer(part.reads[0]);
      const abi::Rows to = step.buffer(part.writes[0]);
      for_each_row(step, [&](int row) {
        from.data != nullptr ? std::memcpy(to.at(row), from.at(row), to.stride) : std::memset(to.at(row), 0, to.stride);
      });
    };
  }

  Call operator()(const part::Route& route) const {
    return [&op = *route.op, &part = part_](Step& step) {
      step.routing.route(op, step.buffer(part.reads[0]), step.rows, step.team);
      if (step.experts != nullptr) step.experts->want(op, step.routing.groups);
    };
  }

  Call operator()(const part::Rows& rows) const {
    return [&rows, call = abi::RowArguments{},
            operands = Operands(rows.program.stages, std::span(part_.reads).subspan(1)), &kernel = kernel<RowKernel>(),
            &variant = compiled_->variants[Workload::one], &part = part_](Step& step) mutable {
      call.input = step.buffer(part.reads[0]);
      operands.fill(step, call.operands);
      for (size_t i = 0; i < part.writes.size(); ++i) call.outputs[i] = step.buffer(part.writes[i]);
      step.works.push_back(kernel.work(variant, call, step.rows * rows.rows_per_token));
    };
  }

  Call operator()(const part::Matmul& matmul) const {
    using Routed = MatmulSpec::Routing;
    const std::array biases{padded_biases(matmul.bias, *matmul.weight),
                            padded_biases(matmul.gate_bias, *matmul.weight)};
    abi::MatmulArguments call{.weights = weights_.find(matmul.weight),
                              .gate = weights_.find(matmul.gate),
                              .bias = biases[0] ? biases[0]->rows() : abi::Rows{},
                              .gate_bias = biases[1] ? biases[1]->rows() : abi::Rows{},
                              .epilogue = matmul.epilogue ? kernel<MatmulKernel>().index_of(*matmul.epilogue) : -1};
    const auto scales = [](const Matrix* of) {
      return of != nullptr && !of->scales.empty() ? of->scales.data() : nullptr;
    };
    call.weight_scales = scales(matmul.weight);
    call.gate_scales = scales(matmul.gate);
    const int heads = matmul.spec.routing == Routed::dense ? matmul.weight->count : 1;
    if (heads > 1) {
      const auto format = input_format(matmul.spec);
      call.input_step = format ? matmul.spec.columns / format->block * format->block_bytes() : 4 * matmul.spec.columns;
      call.output_step = matmul.spec.rows;
    }
    const auto reads = std::span(part_.reads).subspan(part::Matmul::operands);
    Operands operands(matmul.epilogue ? std::span(&matmul.epilogue->stage, 1) : std::span<const plan::Stage>(), reads);
    const bool ends_in_rows = !reads.empty() && matmul.epilogue->stage.operands.back().width > 1;
    const BufferId residual = ends_in_rows ? reads.back() : kNoBuffer;

    return [&matmul, call, biases, operands, residual, heads, blocks = std::vector<abi::MatmulGroup>(),
            routing = matmul.spec.routing, &kernel = kernel<MatmulKernel>(), &variants = compiled_->variants,
            &part = part_](Step& step) mutable {
      const Variant& variant = variants[workload_of(step.rows)];
      if (routing == Routed::dense) kernel.block_tokens(variant, step.rows, heads, step.team.threads(), blocks);
      const std::vector<abi::MatmulGroup>& groups = routing == Routed::dense ? blocks : step.routing.groups;
      call.groups = groups.data();
      call.group_count = static_cast<int>(groups.size());
      call.input = step.buffer(part.reads[part::Matmul::input]);
      call.output = step.buffer(part.writes[0]);
      call.residual = step.buffer(residual);
      operands.fill(step, call.operands);
      if (routing != Routed::dense) call.bias_rows = step.routing.entry_experts.data();
      if (routing == Routed::gather) call.input_rows = step.routing.entry_tokens.data();
      if (routing == Routed::scatter) {
        call.output_rows = step.routing.entry_tokens.data();
        call.scales = step.routing.entry_weights.data();
      }
      const auto work = [&] { return kernel.work(variant, call, step.team.threads()); };
      if (routing == Routed::dense || step.experts == nullptr) return step.works.push_back(work());
      for (ExpertStream::Groups wave; !(wave = step.experts->next_wave(matmul)).empty();) {
        call.groups = wave.data();
        call.group_count = static_cast<int>(wave.size());
        launch(step.team, work());
      }
    };
  }

 private:
  // A layer that shares another's KV cache stores the same values there again, which costs too little to avoid.
  [[nodiscard]] Call attention(const op::Attention& op, abi::Size offset) const {
    const auto& kernel = this->kernel<AttentionKernel>();
    return [offset, &op, &kernel, &variants = compiled_->variants, &part = part_](Step& step) {
      const Variant& variant = variants[workload_of(step.rows, step.inputs.depth)];
      AttentionBatch::Division division = kernel.division(variant, step.rows, step.team.threads());
      division.whole_images = op.mask == op::Attention::Mask::images;
      Step::Paging& paging = kernel.windowed() ? step.windows : step.pages;
      if (std::exchange(paging.division, division) != division) paging.batch.plan(paging.spans, division);
      const abi::AttentionArguments call{.q = step.buffer(part.reads[0]),
                                         .k = step.buffer(part.reads[1]),
                                         .v = step.buffer(part.reads[2]),
                                         .second_q = step.buffer(part.reads.size() > 3 ? part.reads[3] : kNoBuffer),
                                         .index_k = step.buffer(op.sparse() ? part.reads[4] : kNoBuffer),
                                         .output = step.buffer(part.writes[0]),
                                         .offset = offset,
                                         .sinks = op.sinks.empty() ? nullptr : op.sinks.data()};
      kernel.run(step.team, variant, paging.batch, call, step.attention_scratch);
    };
  }

  [[nodiscard]] Call encoder_attention() const {
    const auto& kernel = this->kernel<EncoderAttentionKernel>();
    return [&kernel, &variant = compiled_->variants[Workload::chunk], &part = part_](Step& step) {
      const abi::EncoderArguments call{.q = step.buffer(part.reads[0]),
                                       .k = step.buffer(part.reads[1]),
                                       .v = step.buffer(part.reads[2]),
                                       .output = step.buffer(part.writes[0])};
      kernel.run(step.team, variant, step.spans, call, step.attention_scratch);
    };
  }

  // A node with recurrent state is bound twice: for a step, whose drafted rows it logs, and for a replay of that log.
  [[nodiscard]] Call own_kernel(const Node& node, abi::Size offset) const {
    std::vector<size_t> log_at;  // [input]
    for (size_t i = 0; node.state() && i < part_.reads.size(); ++i) {
      log_at.push_back(calls_.draft_log_bytes);
      calls_.draft_log_bytes += abi::kMaxDrafted * plan_.buffers[part_.reads[i]].row_bytes;
    }
    const auto& kernel = this->kernel<NodeKernel>();
    const auto weights = std::make_shared<const std::vector<std::vector<float>>>(kernel.weights(node.op));
    const auto bind = [&](bool replay) -> Call {
      return [=, call = abi::NodeArguments{}, &kernel, &variants = compiled_->variants,
              &part = part_](Step& step) mutable {
        call = {step.rows, step.spans.data(), static_cast<int>(step.spans.size()), offset};
        call.threads = step.team.threads();
        for (size_t i = 0; i < weights->size(); ++i) call.weights[i] = (*weights)[i].data();
        for (size_t i = 0; i < part.reads.size(); ++i) call.inputs[i] = step.buffer(part.reads[i]);
        for (size_t i = 0; i < log_at.size(); ++i) {
          const abi::Rows log{step.draft_log + log_at[i], call.inputs[i].stride};
          for (int entry = 0; !replay && entry < std::ssize(step.inputs.drafts); ++entry)
            std::memcpy(log.at(entry), call.inputs[i].at(step.inputs.drafts[entry]), log.stride);
          if (replay) call.inputs[i] = log;
        }
        if (!replay) call.output = step.buffer(part.writes[0]);
        step.works.push_back(kernel.work(variants[workload_of(step.rows)], call));
      };
    };
    if (node.state()) calls_.replays.push_back(bind(/*replay=*/true));
    return bind(/*replay=*/false);
  }

  template <class Own>
  [[nodiscard]] const Own& kernel() const {
    return static_cast<const Own&>(*compiled_->kernel);
  }

  const Plan& plan_;
  const Compiled* compiled_;
  const Weights& weights_;
  Calls& calls_;
  const Part& part_;
};

}  // namespace

// Buffers are spaced by the step's own size, so a small step touches little memory.
abi::Rows Step::buffer(BufferId id) const {
  if (id == kNoBuffer) return {};
  const plan::Buffer& buffer = plan.buffers[id];
  return {id == plan.logits ? logits : scratch + buffer.offset * inputs.tokens.size(),
          static_cast<abi::Size>(buffer.row_bytes)};
}

Calls bind_calls(const Program& program, const Weights& weights) {
  Calls calls;
  for (const Launch& launch : program.plan().launches) {
    auto& bound = calls.launches.emplace_back();
    for (const Part& part : launch.parts) bound.push_back(std::visit(Binder(program, weights, calls, part), part.what));
  }
  return calls;
}

int step_outputs(const Graph& graph, int step_tokens) {
  constexpr int kLogitRows = 64;
  const auto keeps = [](const Node& node) { return node.is<op::KeepOutputs>(); };
  return std::any_of(graph.nodes().begin(), graph.nodes().end() - 1, keeps) ? kLogitRows : step_tokens;
}

size_t attention_scratch_bytes(const Plan& plan, int step_tokens) {
  size_t bytes = 0;
  for (const Part& part : plan.parts()) {
    if (const auto* kernel = dynamic_cast<const AttentionKernel*>(part.kernel.get()))
      bytes = std::max(bytes, kernel->scratch_bytes(step_tokens));
    if (const auto* kernel = dynamic_cast<const EncoderAttentionKernel*>(part.kernel.get()))
      bytes = std::max(bytes, kernel->scratch_bytes(step_tokens));
  }
  return bytes;
}

size_t scratch_bytes(const Plan& plan, int step_tokens) {
  size_t drafted_row_bytes = 0;  // of the inputs of the nodes with recurrent state
  for (const Part& part : plan.parts()) {
    const auto* whole = std::get_if<part::Whole>(&part.what);
    if (whole == nullptr || !plan.graph[whole->value].state() || plan.graph[whole->value].is<op::Attention>()) continue;
    for (const BufferId input : part.reads) drafted_row_bytes += plan.buffers[input].row_bytes;
  }
  return plan.token_bytes * step_tokens + attention_scratch_bytes(plan, step_tokens) +
         abi::kMaxDrafted * drafted_row_bytes +
         plan.buffers[plan.logits].row_bytes * step_outputs(plan.graph, step_tokens);
}

}  // namespace hone::cpu
