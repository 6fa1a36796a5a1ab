#include "backend/cpu/calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "backend/cpu/footprint.h"
#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/recurrent.h"
#include "backend/cpu/kernels/workbench.h"
#include "backend/sources.h"

namespace hone::cpu {
namespace {

template <class Action>
void for_each_row(Step& step, const Action& action) {
  constexpr int kTaskRows = 16;
  step.pool.run(ceil_div(step.rows, kTaskRows), [&](int task) {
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

// Each call keeps its own arguments, which must last until its launch ends.
class Binder {
 public:
  Binder(const Program& program, const Weights& weights, int step_tokens, Calls& calls, const Part& part)
      : plan_(program.plan()),
        compiled_(program.compiled(part)),
        weights_(weights),
        step_tokens_(step_tokens),
        calls_(calls),
        part_(part) {}

  Call operator()(const part::Embedding& embed) const {
    return [&op = *embed.op, &part = part_](Step& step) {
      for_each_row(step, [&](int row) {
        op.read(step.tokens[row], {step.buffer(part.writes[0]).at(row), static_cast<size_t>(op.table.columns)});
      });
    };
  }

  Call operator()(const part::Input& input) const {
    return [width = input.width, &part = part_](Step& step) {
      for_each_row(step, [&](int row) { std::copy_n(step.inputs[row], width, step.buffer(part.writes[0]).at(row)); });
    };
  }

  Call operator()(const part::RopeTable& angles) const {
    return [&frequencies = angles.op->frequencies, &part = part_](Step& step) {
      for_each_row(step, [&](int row) {
        float* out = step.buffer(part.writes[0]).at(row);
        for (size_t i = 0; i < frequencies.size(); ++i) {
          const double angle = double{frequencies[i]} * step.positions[row];
          out[i] = static_cast<float>(std::cos(angle));
          out[frequencies.size() + i] = static_cast<float>(std::sin(angle));
        }
      });
    };
  }

  Call operator()(const part::Keep& /*keep*/) const {
    return [&part = part_](Step& step) {
      const abi::Rows from = step.buffer(part.reads[0]);
      const abi::Rows to = step.buffer(part.writes[0]);
      step.rows = static_cast<int>(step.output_rows.size());
      for (int row = 0; row < step.rows; ++row) std::memcpy(to.at(row), from.at(step.output_rows[row]), to.stride);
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
      step.routing.route(op, step.buffer(part.reads[0]), step.rows, step.pool);
      if (step.experts != nullptr) step.experts->want(op, step.routing.groups);
    };
  }

  Call operator()(const part::Rows& rows) const {
    abi::RowArguments call;
    for (size_t i = 0; i < rows.program.stages.size(); ++i) {
      const auto* norm = std::get_if<op::RmsNorm>(&rows.program.stages[i].op);
      if (norm != nullptr) call.operands[i].data = reinterpret_cast<char*>(const_cast<float*>(norm->weight.data()));
      if (const auto* add = std::get_if<op::Add>(&rows.program.stages[i].op)) call.scales[i] = add->scale;
    }
    return [call, &kernel = kernel<RowKernel>(), &variant = compiled_->variants[Workload::one],
            &part = part_](Step& step) mutable {
      call.input = step.buffer(part.reads[0]);
      for (size_t i = 1; i < part.reads.size(); ++i) {
        if (part.reads[i] != kNoBuffer) call.operands[i - 1] = step.buffer(part.reads[i]);
      }
      for (size_t i = 0; i < part.writes.size(); ++i) call.outputs[i] = step.buffer(part.writes[i]);
      step.works.push_back(kernel.work(variant, call, step.rows * step.plan.buffers[part.reads[0]].rows_per_token));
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
                              .gating = static_cast<abi::Gating>(matmul.activation),
                              .cap = matmul.cap};

    return [&matmul, call, biases, all = abi::MatmulGroup{}, routing = matmul.spec.routing,
            &kernel = kernel<MatmulKernel>(), &variants = compiled_->variants, &part = part_](Step& step) mutable {
      all.count = step.rows;
      call.groups = routing == Routed::dense ? &all : step.routing.groups.data();
      call.group_count = routing == Routed::dense ? 1 : static_cast<int>(step.routing.groups.size());
      call.input = step.buffer(part.reads[part::Matmul::input]);
      call.output = step.buffer(part.writes[0]);
      call.residual = step.buffer(part.reads[part::Matmul::residual]);
      call.scale_logits = step.buffer(part.reads[part::Matmul::scale_logits]);
      if (routing != Routed::dense && (biases[0] || biases[1])) call.bias_rows = step.routing.entry_experts.data();
      if (routing == Routed::gather) call.input_rows = step.routing.entry_tokens.data();
      if (routing == Routed::scatter) {
        call.output_rows = step.routing.entry_tokens.data();
        call.scales = step.routing.entry_weights.data();
      }
      const auto work = [&] { return kernel.work(variants[workload_of(step.rows)], call, step.pool.threads()); };
      if (routing == Routed::dense || step.experts == nullptr) return step.works.push_back(work());
      for (ExpertStream::Groups wave; !(wave = step.experts->next_wave(matmul)).empty();) {
        call.groups = wave.data();
        call.group_count = static_cast<int>(wave.size());
        launch(step.pool, work());
      }
    };
  }

  Call operator()(const part::Attention& attend) const {
    const auto& kernel = this->kernel<AttentionKernel>();
    // A layer that shares another's state stores the same values there again, which costs too little to avoid.
    const auto [offset, is_new] = calls_.page_offsets.try_emplace(attend.owner);
    if (is_new) offset->second = calls_.layout.add_attention(kernel.page_bytes(), attend.op->window);
    calls_.attention_scratch_bytes = std::max(calls_.attention_scratch_bytes, kernel.scratch_bytes(step_tokens_));

    return [offset = static_cast<abi::Size>(offset->second), &sinks = attend.op->sinks, &kernel,
            &variants = compiled_->variants, &part = part_](Step& step) {
      const Variant& variant = variants[workload_of(step.rows, step.depth)];
      const int item_rows = kernel.item_rows(variant);
      Step::Paging& paging = kernel.windowed() ? step.windows : step.pages;
      if (std::exchange(paging.item_rows, item_rows) != item_rows)
        paging.batch.plan(paging.spans, item_rows, kernel.windowed());
      const abi::AttentionArguments call{.q = step.buffer(part.reads[0]),
                                         .k = step.buffer(part.reads[1]),
                                         .v = step.buffer(part.reads[2]),
                                         .output = step.buffer(part.writes[0]),
                                         .offset = offset,
                                         .sinks = sinks.empty() ? nullptr : sinks.data()};
      kernel.run(step.pool, variant, paging.batch, call, step.attention_scratch);
    };
  }

  Call operator()(const part::Conv1d& conv1d) const {
    const auto& kernel = this->kernel<Conv1dKernel>();
    abi::Conv1dArguments call{.offset = claim(calls_.layout.recurrent_bytes, kernel.state_bytes())};
    return recurrent([call, weight = kernel.pack(*conv1d.op), &kernel, &variant = compiled_->variants[Workload::one]](
                         Step& step, const Inputs& inputs, abi::Rows output) mutable {
      call = {step.spans.data(), call.offset, weight.data(), inputs[0], output};
      step.works.push_back(kernel.work(variant, call, static_cast<int>(step.spans.size())));
    });
  }

  Call operator()(const part::Delta& delta) const {
    const auto& kernel = this->kernel<DeltaKernel>();
    abi::DeltaArguments call{.offset = claim(calls_.layout.recurrent_bytes, kernel.state_bytes()),
                             .decay_rate = delta.op->decay_rate.data(),
                             .decay_bias = delta.op->decay_bias.data()};
    return recurrent([call, &kernel, &variants = compiled_->variants](Step& step, const Inputs& inputs,
                                                                      abi::Rows output) mutable {
      call.spans = step.spans.data();
      call.qkv = inputs[0];
      call.a = inputs[1];
      call.b = inputs[2];
      call.output = output;
      step.works.push_back(kernel.work(variants[workload_of(step.rows)], call, static_cast<int>(step.spans.size())));
    });
  }

 private:
  using Inputs = std::array<abi::Rows, 3>;

  // Binds a part with recurrent state twice: for a step, whose drafted rows it logs, and for a replay of that log.
  [[nodiscard]] Call recurrent(std::function<void(Step&, const Inputs&, abi::Rows output)> advance) const {
    std::array<abi::Size, 3> offsets{};
    for (size_t i = 0; i < part_.reads.size(); ++i) {
      offsets[i] = claim(calls_.draft_log_bytes, abi::kMaxDrafted * plan_.buffers[part_.reads[i]].row_bytes);
    }
    const auto logged = [offsets, &part = part_](const Step& step, size_t i) {
      return abi::Rows{step.draft_log + offsets[i], step.buffer(part.reads[i]).stride};
    };
    calls_.replays.emplace_back([advance, logged, &part = part_](Step& step) {
      Inputs inputs;
      for (size_t i = 0; i < part.reads.size(); ++i) inputs[i] = logged(step, i);
      advance(step, inputs, {});
    });
    return [advance = std::move(advance), logged, &part = part_](Step& step) {
      Inputs inputs;
      for (size_t i = 0; i < part.reads.size(); ++i) {
        inputs[i] = step.buffer(part.reads[i]);
        for (int entry = 0; const int row : step.drafted_rows) {
          std::memcpy(logged(step, i).at(entry++), inputs[i].at(row), inputs[i].stride);
        }
      }
      advance(step, inputs, step.buffer(part.writes[0]));
    };
  }

  template <class Family>
  [[nodiscard]] const Family& kernel() const {
    return static_cast<const Family&>(*compiled_->kernel);
  }

  static abi::Size claim(size_t& total, size_t bytes) {
    return static_cast<abi::Size>(std::exchange(total, total + bytes));
  }

  const Plan& plan_;
  const Compiled* compiled_;
  const Weights& weights_;
  int step_tokens_;
  Calls& calls_;
  const Part& part_;
};

}  // namespace

// Buffers are spaced by the step's own size, so a small step touches little memory.
abi::Rows Step::buffer(BufferId id) const {
  if (id == kNoBuffer) return {};
  const Buffer& buffer = plan.buffers[id];
  return {id == plan.logits ? logits : scratch + buffer.offset * tokens.size(),
          static_cast<abi::Size>(buffer.row_bytes)};
}

Calls bind_calls(const Program& program, const Weights& weights, int step_tokens) {
  Calls calls;
  for (const auto& launch : program.plan().launches) {
    auto& bound = calls.launches.emplace_back();
    for (const Part& part : launch)
      bound.push_back(std::visit(Binder(program, weights, step_tokens, calls, part), part.what));
  }
  calls.layout.arithmetic =
      fmt::format("{} {} {}", program.cache().compiler().tier().name, program.cache_bits(), sources_digest().hex());
  return calls;
}

size_t scratch_bytes(const Program& program, const Calls& calls, int step_tokens) {
  const Plan& plan = program.plan();
  return plan.token_bytes * step_tokens + calls.attention_scratch_bytes + calls.draft_log_bytes +
         plan.buffers[plan.logits].row_bytes * step_outputs(program.graph(), step_tokens);
}

}  // namespace hone::cpu
