#include "graph/graph.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/fail.h"

namespace hone {
namespace {

constexpr int kMaxNodes = 1 << 16;
constexpr int kMaxHeadSize = 1 << 10;
constexpr int kMaxTableRows = 1 << 30;
constexpr int kMaxTaps = 16;
constexpr int kMaxExperts = 1 << 12;

// Checks one operator against the widths of its inputs, and gives the width of its result.
class ShapeCheck {
 public:
  explicit ShapeCheck(std::vector<int64_t> widths) : widths_(std::move(widths)) {}

  int64_t operator()(const op::Embedding& embed) {
    begin("the embedding", 0);
    matrix(embed.table, 1, kMaxTableRows);
    divides("a token's rows", embed.rows_per_token, embed.table.rows);
    within("the row", embed.row + 1, embed.rows_per_token);
    return embed.table.columns;
  }

  int64_t operator()(const op::Input& input) {
    begin("the input", 0);
    within("the width", input.width, kMaxWidth);
    return input.width;
  }

  int64_t operator()(const op::RmsNorm& norm) {
    begin("a norm", 1);
    divides("the weight's length", std::ssize(norm.weight), widths_[0]);
    finite("the weight", norm.weight);
    if (!(norm.epsilon > 0 && norm.epsilon <= 1)) refuse(fmt::format("epsilon is {}", norm.epsilon));
    return widths_[0];
  }

  int64_t operator()(const op::Matmul& project) {
    begin(project.weight.name, 1);
    matrix(project.weight, 1);
    equal("the number of columns", project.weight.columns, widths_[0]);
    list("the bias", project.bias, project.weight.rows);
    if (!(project.cap >= 0 && std::isfinite(project.cap))) refuse(fmt::format("the cap is {}", project.cap));
    return project.weight.rows;
  }

  int64_t operator()(const op::Gate& /*gate*/) {
    begin("a gate", 2);
    if (widths_[1] != 1) equal("the gate's width", widths_[1], widths_[0]);
    return widths_[0];
  }

  int64_t operator()(const op::Add& add) {
    begin("a sum", 2);
    finite("the scale", {&add.scale, 1});
    equal("the second term's width", widths_[1], widths_[0]);
    return widths_[0];
  }

  int64_t operator()(const op::RopeTable& angles) {
    begin("the rotary angles", 0);
    within("the number of frequencies", std::ssize(angles.frequencies), kMaxHeadSize / 2);
    finite("the list of frequencies", angles.frequencies);
    return 2 * std::ssize(angles.frequencies);
  }

  int64_t operator()(const op::Rope& rotate) {
    begin("a rotation", 2);
    divides("the head size", rotate.head_size, widths_[0]);
    within("the rotated width", widths_[1], rotate.head_size);
    divides("a pair", 2, widths_[1]);
    return widths_[0];
  }

  int64_t operator()(const op::Attention& attend) {
    begin("attention", 3);
    within("the head size", attend.head_size, kMaxHeadSize);
    divides("the number of key heads", attend.kv_heads, attend.heads);
    equal("the queries' width", widths_[0], int64_t{attend.heads} * attend.head_size);
    equal("the keys' width", widths_[1], int64_t{attend.kv_heads} * attend.head_size);
    equal("the values' width", widths_[2], widths_[1]);
    if (!(attend.scale > 0 && std::isfinite(attend.scale))) refuse(fmt::format("the scale is {}", attend.scale));
    if (attend.window != 0) within("the window", attend.window, kMaxWidth);
    list("the list of sinks", attend.sinks, attend.heads);
    return widths_[0];
  }

  int64_t operator()(const op::Conv1d& convolve) {
    begin("a convolution", 1);
    within("the number of taps", convolve.taps, kMaxTaps);
    equal("the weight's length", std::ssize(convolve.weight), widths_[0] * convolve.taps);
    finite("the weight", convolve.weight);
    return widths_[0];
  }

  int64_t operator()(const op::DeltaRule& rule) {
    begin("the delta rule", 3);
    within("the key size", rule.key_size, kMaxHeadSize);
    within("the value size", rule.value_size, kMaxHeadSize);
    within("the number of value heads", rule.value_heads, kMaxHeadSize);
    divides("the number of key heads", rule.key_heads, rule.value_heads);
    const int values = rule.value_heads * rule.value_size;
    equal("the width of q, k and v", widths_[0], 2 * rule.key_heads * rule.key_size + values);
    for (const int64_t width : {widths_[1], widths_[2], std::ssize(rule.decay_rate), std::ssize(rule.decay_bias)}) {
      equal("the number of gates", width, rule.value_heads);
    }
    finite("the decay rate", rule.decay_rate);
    finite("the decay bias", rule.decay_bias);
    if (std::ranges::max(rule.decay_rate) > 0) refuse("a decay rate is above 0");
    return values;
  }

  int64_t operator()(const op::Moe& experts) {
    begin(experts.gate.name, 2);
    within("the number of experts", widths_[1], kMaxExperts);
    within("the number of experts used", experts.used, widths_[1]);
    for (const Matrix* part : {&experts.gate, &experts.up, &experts.down}) matrix(*part, widths_[1]);
    for (const Matrix* part : {&experts.gate, &experts.up}) {
      equal("the number of columns", part->columns, widths_[0]);
      equal("the number of rows", part->rows, experts.down.columns);
    }
    list("the gates' bias", experts.gate_bias, widths_[1] * experts.gate.rows);
    list("the first bias", experts.up_bias, widths_[1] * experts.up.rows);
    list("the last bias", experts.down_bias, widths_[1] * experts.down.rows);
    list("the list of scales", experts.scales, widths_[1]);
    return experts.down.rows;
  }

  int64_t operator()(const op::KeepOutputs& /*keep*/) {
    begin("the choice of outputs", 1);
    return widths_[0];
  }

 private:
  void begin(std::string_view subject, int inputs) {
    subject_ = subject;
    equal("the number of inputs", std::ssize(widths_), inputs);
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    fail("the model cannot be computed: in {}, {}; download or convert it again", subject_, fault);
  }

  void equal(std::string_view what, int64_t value, int64_t expected) const {
    if (value != expected) refuse(fmt::format("{} is {} instead of {}", what, value, expected));
  }

  void within(std::string_view what, int64_t value, int64_t most) const {
    if (value < 1 || value > most) refuse(fmt::format("{} is {}, outside 1 to {}", what, value, most));
  }

  void divides(std::string_view what, int64_t part, int64_t whole) const {
    if (part < 1 || whole % part != 0) refuse(fmt::format("{}, {}, does not divide {}", what, part, whole));
  }

  void finite(std::string_view what, std::span<const float> values) const {
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      refuse(fmt::format("{} holds a NaN or an infinity", what));
    }
  }

  // It may be empty.
  void list(std::string_view what, std::span<const float> values, int64_t length) const {
    if (!values.empty()) equal(fmt::format("the length of {}", what), std::ssize(values), length);
    finite(what, values);
  }

  void matrix(const Matrix& matrix, int64_t count, int most_rows = kMaxWidth) const {
    within("the number of rows", matrix.rows, most_rows);
    within("the number of columns", matrix.columns, kMaxWidth);
    equal("the number of matrices", matrix.count, count);
    divides("the type's block", type_info(matrix.type).block, matrix.columns);
    divides("the number of pieces", std::ssize(matrix.pieces), count * matrix.rows);
  }

  std::vector<int64_t> widths_;
  std::string_view subject_;
};

bool needs_every_token(const Operator& op) {
  return std::holds_alternative<op::Attention>(op) || std::holds_alternative<op::Conv1d>(op) ||
         std::holds_alternative<op::DeltaRule>(op) || std::holds_alternative<op::Embedding>(op) ||
         std::holds_alternative<op::Input>(op) || std::holds_alternative<op::RopeTable>(op) ||
         std::holds_alternative<op::KeepOutputs>(op);
}

}  // namespace

void op::Embedding::read(int token, std::span<float> out) const {
  thread_local std::vector<std::byte> stored;
  stored.resize(table.row_bytes());
  table.read_rows(0, token * rows_per_token + row, 1, stored.data());
  dequantize(table.type, stored.data(), out);
  for (float& value : out) value *= scale;
}

Value Graph::add(Operator op, std::vector<Value> inputs) {
  const auto value = static_cast<Value>(nodes_.size());
  if (value == kMaxNodes) fail("the model has more than {} operators, which is more than Hone takes", kMaxNodes);
  if (outputs_from_ >= 0 && needs_every_token(op)) fail("node {} needs every token, but follows KeepOutputs", value);

  std::vector<int64_t> widths;
  for (const Value input : inputs) {
    if (input < std::max(outputs_from_, 0) || input >= value) fail("node {} cannot read node {}", value, input);
    widths.push_back(nodes_[input].width);
  }
  const auto width = static_cast<int>(std::visit(ShapeCheck(std::move(widths)), op));

  if (std::holds_alternative<op::KeepOutputs>(op)) outputs_from_ = value;
  if (const auto* embed = std::get_if<op::Embedding>(&op)) {
    embedded_tokens_ = std::min(embed->tokens(), embedded_tokens_.value_or(kMaxTableRows));
  }
  nodes_.push_back({std::move(op), std::move(inputs), width});
  return value;
}

Value Graph::state_owner(Value attend) const {
  const auto state_of = [](const Node& node) {
    const auto& op = std::get<op::Attention>(node.op);
    return std::tuple(node.inputs[1], node.inputs[2], op.head_size, op.window);
  };
  const auto owner = std::ranges::find_if(nodes_, [&](const Node& node) {
    return std::holds_alternative<op::Attention>(node.op) && state_of(node) == state_of(nodes_[attend]);
  });
  return static_cast<Value>(owner - nodes_.begin());
}

std::vector<const Matrix*> Graph::matrices() const {
  std::vector<const Matrix*> matrices;
  for (const Node& node : nodes_) {
    if (const auto* op = std::get_if<op::Matmul>(&node.op)) matrices.push_back(&op->weight);
    if (const auto* op = std::get_if<op::Moe>(&node.op))
      matrices.insert(matrices.end(), {&op->gate, &op->up, &op->down});
  }
  return matrices;
}

void Graph::check_tokens(std::span<const int32_t> tokens) const {
  if (!embedded_tokens_) return;
  for (const int32_t token : tokens) {
    if (token < 0 || token >= *embedded_tokens_) fail("token {} is not among the model's {}", token, *embedded_tokens_);
  }
}

}  // namespace hone
