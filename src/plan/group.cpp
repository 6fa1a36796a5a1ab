#include "plan/group.h"

#include <fmt/ranges.h>

#include "base/overloaded.h"

namespace hone::plan {

std::string Stage::name() const {
  std::vector<int> widths(operands.size());
  std::ranges::transform(operands, widths.begin(), &Operand::width);
  const auto kind = Overloaded{
      [](const Expr& expression) { return expression.text(); },
      [](const op::RmsNorm& norm) { return fmt::format("rms_norm({})", norm.epsilon); },
      [](const op::Rope& rope) {
        return fmt::format("rope({}{})", rope.head_size, rope.pairs == op::Rope::Pairs::adjacent ? ", adjacent" : "");
      },
  };
  return fmt::format("{}[{}]", std::visit(kind, op), fmt::join(widths, ", "));
}

std::vector<float> Stage::reference(In x, std::span<const In> values) const {
  std::vector<float> y(x.size());
  ReferenceCall call{{x}, y};
  call.inputs.insert(call.inputs.end(), values.begin(), values.end());
  std::visit(Overloaded{
                 [&](const Expr& expression) { op::Elementwise{expression}.reference(call); },
                 [&](const op::RmsNorm& norm) {
                   op::RmsNorm{{values[0].begin(), values[0].end()}, norm.epsilon}.reference(call);
                 },
                 [&](const op::Rope& rope) { rope.reference(call); },
             },
             op);
  return y;
}

size_t Group::operands() const {
  size_t count = 0;
  for (const Stage& stage : stages) count += stage.operands.size();
  return count;
}

bool Group::elementwise() const {
  if (stages.size() != 1) return stages.empty();
  return std::holds_alternative<Expr>(stages[0].op) && std::ranges::none_of(stages[0].operands, &Operand::run);
}

Group group_of_one(const Graph& graph, Value value) {
  const Node& node = graph[value];
  const auto row_group = [&](decltype(Stage::op) op, std::span<const std::vector<float>> weights) {
    Stage stage{std::move(op)};
    for (const Value input : std::span(node.inputs).subspan(1)) stage.operands.push_back({graph[input].width, input});
    for (const In weight : weights)
      stage.operands.push_back({.width = static_cast<int>(weight.size()), .weight = weight});
    for (Operand& operand : stage.operands) {
      if (node.is<op::Elementwise>() && operand.width > 1 && operand.width < node.width)
        operand.run = node.width / operand.width;
    }
    return Group{.source = node.inputs[0], .stages = {std::move(stage)}, .result = value};
  };
  if (const auto* op = std::get_if<op::Elementwise>(&node.op)) return row_group(op->expression, op->weights);
  if (const auto* op = std::get_if<op::RmsNorm>(&node.op))
    return row_group(op::RmsNorm{{}, op->epsilon}, {&op->weight, 1});
  if (const auto* op = std::get_if<op::Rope>(&node.op)) return row_group(*op, {});

  Group group{.source = value, .computes_source = true, .result = value};
  if (const auto* op = std::get_if<op::Matmul>(&node.op); op != nullptr && op->cap > 0)
    group.stages = {{op->soft_cap()}};
  return group;
}

}  // namespace hone::plan
