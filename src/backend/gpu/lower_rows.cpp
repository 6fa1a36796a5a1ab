// Lowering: buffers, and the rows and matmuls that are put off until a reader asks for them.
#include <utility>

#include "backend/gpu/lowering.h"
#include "base/numbers.h"

namespace hone::gpu {

int Lowering::capacity() const {
  constexpr PerWorkload<int> kMost{{1, kFewTokens, kBatchTokens, INT_MAX}};
  return std::min(kMost[target_.workload],
                  target_.rows == Count::tokens ? options_.step_tokens : options_.step_outputs);
}

// A few tokens' rows stay in the caches, and cost nothing beside the weights.
Form Lowering::kept_form(Value value) const {
  return target_.workload >= Workload::batch && !target_.exact && section_ == kBody ? narrow_forms_[value]
                                                                                    : Form::floats;
}

// Only buffers of one size and sort of contents share memory, so that stale contents are always valid ones.
Operand Lowering::add_buffer(size_t row_bytes, int contents, Home home, std::optional<int> rows) {
  const auto bytes = round_up<size_t>(
      row_bytes * rows.value_or(target_.workload == Workload::one ? 1 : round_up(capacity(), kTokenRun)), 256);
  const int kind = kinds_.try_emplace({contents, bytes}, kinds_.size()).first->second;
  plan_.buffers.push_back({.bytes = bytes, .memory = home, .kind = kind, .row_bytes = row_bytes});
  return {Operand::Kind::buffer, plan_.buffers.size() - 1};
}

Operand Lowering::add_rows(Form form, int width, Home home, int each) {
  Operand rows = add_buffer(size_t{1} * each * row_bytes(form, width), static_cast<int>(form), home);
  rows.form = form;
  return rows;
}

Operand Lowering::constant(const Matrix& matrix) { return constants_.add(&matrix, 0, {&matrix, here_}); }

Operand Lowering::constant(In floats) {
  return floats.empty() ? Operand{}
                        : constants_.add(floats.data(), 0, {std::vector(floats.begin(), floats.end()), here_});
}

Stage& Lowering::emit(std::unique_ptr<Kernel> kernel) {
  const Code code = kernel->default_code();
  Stage& stage = stages_.emplace_back(Stage{{.section = section_, .follows = code.merges}, std::move(kernel)});
  for (const Operand operand : code.arguments) {
    if (operand.kind != Operand::Kind::buffer) continue;
    (std::ranges::count(code.results, operand) > 0 ? stage.writes : stage.reads).push_back(id(operand));
  }
  return stage;
}

void Lowering::order(size_t earlier, size_t later) {
  const plan::BufferId nothing = id(add_buffer(1, kOrder, kDevice, 1));
  stages_[earlier].writes.push_back(nothing);
  stages_[later].reads.push_back(nothing);
}

Lowering::Result Lowering::held(Value value, Operand buffer) {
  if (value >= 0) stages_.back().results.push_back({value, id(buffer), buffer.form});
  return {.kept = buffer.form, .forms = {{buffer.form, buffer}}};
}

Operand Lowering::form(Result& result, Form wanted) {
  if (result.matmul) emit_matmul(result, wanted);
  if (result.forms.contains(wanted)) return result.forms[wanted];
  const RowProgram program = wanted == result.kept ? *result.rows : program_for(result, wanted);
  if (result.width % 4 != 0 && !program.indices) unsupported(fmt::format("rows of {}", result.width));
  const Operand buffer = result.forms[wanted] = add_rows(wanted, result.width, kDevice, result.each);
  emit(std::make_unique<RowsKernel>(target_, RowsSpec{program, buffer, result.each}));
  if (wanted == result.kept) held(result.value, buffer);
  return buffer;
}

// What a reader that wants this form should run. Several readers may each repeat a norm, but a sum is worth keeping.
RowProgram Lowering::program_for(Result& result, Form wanted) {
  const bool usable = result.rows && !result.forms.contains(result.kept) &&
                      (result.readers == 1 || (result.rows->weight && result.rows->scale_comes_last())) &&
                      (wanted != Form::bytes || result.rows->run % 32 == 0);
  return usable ? *result.rows : plain(result);
}

// Whether the launch that wrote a buffer had all that this program reads.
bool Lowering::precedes(const RowProgram& program, Operand buffer) const {
  const auto writes = [&](const Stage& stage) { return std::ranges::count(stage.writes, id(buffer)) > 0; };
  const std::vector<plan::BufferId>& known = std::ranges::find_if(stages_, writes)->reads;
  Code code("", 256);
  program.describe(code, "row");
  return std::ranges::all_of(code.arguments, [&](Operand operand) {
    return operand.kind != Operand::Kind::buffer || std::ranges::count(known, id(operand)) > 0;
  });
}

void Lowering::emit_matmul(Result& result, Form wanted) {
  MatmulSpec spec = *std::exchange(result.matmul, std::nullopt);
  Result& x = *result.matmul_input;
  const Form taken = result.tiled ? input_form(target_, options_, *spec.weight) : GemvKernel::input_form(*spec.weight);
  const bool fuse = options_.step.value_or(GpuStepSettings()).fuse != 0;
  if (!result.tiled && fuse && GemvKernel::takes_prologue(target_, spec)) {
    spec.prologue = program_for(x, taken);
    spec.early = spec.routing == MatmulSpec::Routing::gather && precedes(*spec.prologue, spec.router.logits);
  } else {
    spec.x = form(x, taken);
  }
  // A GEMM's epilogue gives the only reader what that wants. Bytes come from tiles that hold whole units.
  const bool direct =
      result.tiled && result.readers == 1 && (wanted != Form::bytes || target_.device->api == Api::cuda);
  const Form given = direct ? wanted : result.kept;
  spec.result = result.forms[given] = add_rows(given, result.width, kDevice, result.each);
  result.tiled ? emit(std::make_unique<GemmKernel>(target_, spec)) : emit(std::make_unique<GemvKernel>(target_, spec));
  if (given == result.kept) held(result.value, spec.result);
}

Lowering::Result Lowering::matmul(MatmulSpec spec, const Matrix& weight, In bias, Result& x) {
  spec.weight = &weight;
  if (!spec.places) spec.matrix = constant(weight);
  spec.bias = constant(bias);
  spec.scales = constant(weight.scales);
  return {.width = spec.heads() * spec.result_width(),
          .each = spec.rows_each(),
          .matmul = spec,
          .matmul_input = &x,
          .tiled = GemmKernel::serves(target_, weight)};
}

}  // namespace hone::gpu
