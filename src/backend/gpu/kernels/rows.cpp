#include "backend/gpu/kernels/rows.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "graph/maxima.h"

namespace hone::gpu {

void Elementwise::describe(Code& code, const std::string& field) const {
  if (expression) code.set(field + ".expression", *expression);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].at) continue;
    const std::string operand = fmt::format("{}.x{}.", field, i + 1);
    code.set(operand + "per_token", operands[i].per_token);
    code.set(operand + "run", operands[i].run);
    code.pass_rows(operand + "at", operands[i].at, operands[i].width);
  }
}

bool RowProgram::takes(int width, std::span<const plan::Stage> stages) {
  RowProgram so_far;
  for (const plan::Stage& stage : stages) {
    const int size = stage.operands.empty() ? 0 : stage.operands[0].width;
    if (so_far.after.expression || stage.operands.size() > Elementwise::kOperands) return false;
    if (std::ranges::any_of(stage.operands, [](const plan::Operand& operand) { return operand.run % 4 != 0; }))
      return false;
    if (std::holds_alternative<op::RmsNorm>(stage.op) && (so_far.weight || so_far.rope_table || size % 4 != 0))
      return false;
    if (const auto* rope = std::get_if<op::Rope>(&stage.op)) {
      const bool whole_quads = rope->head_size % 4 == 0 && size % (rope->pairs == op::Rope::Pairs::halves ? 8 : 4) == 0;
      if (so_far.rope_table || so_far.run % rope->head_size != 0 || !whole_quads) return false;
    }
    so_far.append(stage, {{Operand::number(0), size}});
  }
  return width % 4 == 0;
}

void RowProgram::append(const plan::Stage& stage, const std::vector<Elementwise::Input>& operands) {
  if (const auto* expression = std::get_if<Expr>(&stage.op)) {
    (weight || rope_table ? after : before) = {*expression, operands};
  } else if (const auto* norm = std::get_if<op::RmsNorm>(&stage.op)) {
    std::tie(weight, run, epsilon) = std::tie(operands[0].at, operands[0].width, norm->epsilon);
  } else {
    std::tie(rope_table, rope_width, rope) = std::tie(operands[0].at, operands[0].width, std::get<op::Rope>(stage.op));
  }
}

std::string RowProgram::description() const {
  return fmt::format("{}{}{}{}{}{}{}", width, indices ? " keep" : "", terms > 1 || extra ? " sum" : "",
                     before.expression ? " map" : "", weight ? " norm" : "", rope_table ? " rope" : "",
                     after.expression ? " map" : "");
}

void RowProgram::describe(Code& code, const std::string& field, int team) const {
  // A thread takes up to four quads at once, so that its loads overlap.
  const int quads = std::min(4, ceil_div(width, 4 * code.threads));
  const int elements = weight ? run : 4 * quads * code.threads;
  if (team == 0)
    team = std::clamp(static_cast<int>(std::bit_ceil<unsigned>(ceil_div(elements / 4, quads))), 8, code.threads);
  code.define("ROW_QUADS", ceil_div(elements / 4, team));
  code.set(field + ".width", width);
  code.set(field + ".terms", terms);
  code.set(field + ".run", elements);
  code.set(field + ".team", team);
  code.pass_rows(field + ".x", x, width);
  code.pass_if(field + ".routed", field + ".choices", choices);
  code.pass_if(field + ".has_extra", field + ".extra", extra);
  code.pass_if(field + ".indexed", field + ".indices", indices);
  before.describe(code, field + ".before");
  code.pass_if(field + ".normed", field + ".weight", weight);
  if (weight) code.set(field + ".epsilon", epsilon);
  code.pass(field + ".rope_table", rope_table);
  code.set(field + ".head", rope.head_size);
  code.set(field + ".rope_width", rope_width);
  code.set(field + ".adjacent", rope.pairs == op::Rope::Pairs::adjacent);
  after.describe(code, field + ".after");
  code.set(field + ".scale_first", !scale_comes_last());
}

std::string RowsKernel::description() const {
  std::vector<std::string> names;
  for (const RowsSpec& part : parts_) names.push_back(part.program.description());
  return fmt::format("rows {}", fmt::join(names, ", "));
}

Code RowsKernel::code(const Settings& settings) const {
  Code code("rows.h", settings[Knob::threads]);
  for (const auto& [program, result, each] : parts_) {
    code.call("Rows", "rows", 1, target().each(1), {.each = each});
    program.describe(code, "row");
    code.pass_result_rows("result", result, program.width);
    code.pass("tokens", Operand::count(target().rows), "int");
    code.set("each", each);
  }
  return code;
}

Cost RowsKernel::cost(int tokens, int /*depth*/) const {
  Cost cost;
  for (const auto& [program, result, each] : parts_) {
    int bytes = program.terms * row_bytes(program.x.form, program.width) + row_bytes(result.form, program.width);
    for (const Elementwise* map : {&program.before, &program.after}) {
      for (const Elementwise::Input& x : map->operands) bytes += x.per_token ? row_bytes(x.at.form, x.width) : 0;
    }
    cost.bytes += 1.0 * tokens * each * bytes;
  }
  return cost;
}

// A table has about as many records as the step has tokens.
Cost CopyKernel::cost(int tokens, int /*depth*/) const {
  Cost cost;
  for (const CopySpec& part : parts_) cost.bytes += 2.0 * tokens * part.record_bytes;
  return cost;
}

Code CopyKernel::code(const Settings& /*settings*/) const {
  Code code("copy.h", std::min(256, device().most_threads));
  for (const CopySpec& part : parts_) {
    const int records = part.records == Count::experts                ? 16384
                        : part.records != target().rows || for_many() ? 1024
                        : target().workload == Workload::few          ? 8
                                                                      : 1;
    const auto blocks = static_cast<int>(std::min<size_t>(
        2 * device().units, ceil_div<size_t>(size_t{1} * records * part.record_bytes, 16 * code.threads)));
    code.call("Copy", "copy", blocks);
    code.pass("from", part.from);
    code.pass_result("to", part.to);
    code.pass("records", Operand::count(part.records), "int");
    code.set("record_bytes", part.record_bytes);
    code.set("blocks", blocks);
    if (!part.maxima) continue;
    const int scanning = std::min(blocks, ceil_div(records * ceil_div(part.logits, kRunLogits), code.threads));
    code.call("Maxima", "find_maxima", scanning);
    code.pass("from", part.from);
    code.pass_result("to", part.maxima);
    code.pass("rows", Operand::count(part.records), "int");
    code.set("width", part.logits);
    code.set("run", kRunLogits);
    code.set("blocks", scanning);
  }
  return code;
}

}  // namespace hone::gpu
