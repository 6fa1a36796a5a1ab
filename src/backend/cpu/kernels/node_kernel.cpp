#include "backend/cpu/kernels/node_kernel.h"

#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {

bool NodeKernel::matches(const Variant& variant, const Operator& op, std::initializer_list<int> widths,
                         double tolerance) const {
  // One sequence runs in these steps, so that state is carried between them. The third drafts four tokens, and the
  // fourth, which has no outputs, accepts two of them.
  constexpr std::array<abi::Span, 5> kSteps{{{0, 2}, {2, 35}, {37, 5, nullptr, 4}, {38, 2}, {40, 1}}};
  constexpr int kTokens = 42;

  std::mt19937 random;
  Graph graph;
  std::vector<Value> values;
  std::vector<Table> inputs;
  abi::NodeArguments call{.rows = kTokens, .span_count = 1};
  for (const int width : widths) {
    call.inputs[values.size()] = inputs.emplace_back(Table::normal(kTokens, width, random)).rows();
    values.push_back(graph.add(op::Input{width}));
  }
  const Node& node = graph[graph.add(op, values)];
  const std::vector<std::vector<float>> packed = weights(op);
  for (size_t i = 0; i < packed.size(); ++i) call.weights[i] = packed[i].data();

  const Table output = Table::floats(kTokens, node.width);
  const Table state(1, state_bytes() + 1);
  for (abi::Span span : std::span(kSteps).first(node.state() ? kSteps.size() : 1)) {
    span.state = state.rows().data;
    call.spans = &span;
    call.output = span.first == kSteps[3].first ? abi::Rows{} : output.rows();
    const int pieces = work(variant, call).pieces;
    variant.entry(&call, 0, pieces);
  }

  RelativeError error;
  std::vector<float> memory(node.state().value_or(StateSpec()).floats);
  std::vector<float> expected(node.width);
  for (int t = 0; t < kTokens; ++t) {
    ReferenceCall call{.out = expected, .state = memory};
    for (const Table& input : inputs) call.inputs.emplace_back(input[t]);
    node.reference(call);
    error.add(output[t], expected);
  }
  return error.value() < tolerance;
}

}  // namespace hone::cpu
