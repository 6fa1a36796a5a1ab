#include "graph/digest.h"

#include <type_traits>

namespace hone {
namespace {

// Operators are unpacked whole, so one that gains an attribute does not compile until that is listed here.
class GraphHasher {
 public:
  explicit GraphHasher(Digest start) : result(start) {}

  void operator()(const op::Embedding& op) {
    const auto& [table, scale, rows_per_token, row] = op;
    add(table, scale, rows_per_token, row);
  }
  void operator()(const op::Input& op) {
    const auto& [width] = op;
    add(width);
  }
  void operator()(const op::RmsNorm& op) {
    const auto& [weight, epsilon] = op;
    add(weight, epsilon);
  }
  void operator()(const op::Matmul& op) {
    const auto& [weight, bias, cap] = op;
    add(weight, bias, cap);
  }
  void operator()(const op::Gate& op) {
    const auto& [activation] = op;
    add(activation);
  }
  void operator()(const op::Add& op) {
    const auto& [scale] = op;
    add(scale);
  }
  void operator()(const op::RopeTable& op) {
    const auto& [frequencies] = op;
    add(frequencies);
  }
  void operator()(const op::Rope& op) {
    const auto& [head_size, pairs] = op;
    add(head_size, pairs);
  }
  void operator()(const op::Attention& op) {
    const auto& [heads, kv_heads, head_size, scale, window, sinks, prefers_f16_cache] = op;
    add(heads, kv_heads, head_size, scale, window, sinks, prefers_f16_cache);
  }
  void operator()(const op::Conv1d& op) {
    const auto& [taps, weight] = op;
    add(taps, weight);
  }
  void operator()(const op::DeltaRule& op) {
    const auto& [key_heads, value_heads, key_size, value_size, head_order, decay_rate, decay_bias] = op;
    add(key_heads, value_heads, key_size, value_size, head_order, decay_rate, decay_bias);
  }
  void operator()(const op::Moe& op) {
    const auto& [gate, up, down, used, renormalize, activation, gate_bias, up_bias, down_bias, scales] = op;
    add(gate, up, down, used, renormalize, activation, gate_bias, up_bias, down_bias, scales);
  }
  void operator()(const op::KeepOutputs& /*op*/) { static_assert(std::is_empty_v<op::KeepOutputs>); }

  template <class... Parts>
  void add(const Parts&... parts) {
    (add_one(parts), ...);
  }

  Digest result;

 private:
  template <class Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void add_one(const Number& number) {
    result = digest(std::as_bytes(std::span(&number, 1)), result);
  }

  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add_one(const std::vector<Number>& numbers) {
    result = digest(std::as_bytes(std::span(numbers)), result);
  }

  void add_one(const Matrix& matrix) {
    const auto& [name, type, rows, columns, count, pieces, convert] = matrix;
    result = digest(name, result);
    add(type, rows, columns, count, pieces.size(), static_cast<bool>(convert));
    for (const Location& piece : pieces) add(piece.offset);
  }
};

}  // namespace

Digest digest(const Graph& graph, Digest previous) {
  GraphHasher hasher(previous);
  for (const auto& [op, inputs, width] : graph.nodes()) {
    hasher.add(op.index(), inputs, width);
    std::visit(hasher, op);
  }
  return hasher.result;
}

}  // namespace hone
