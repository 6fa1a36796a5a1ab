#include "graph/digest.h"

#include <tuple>
#include <type_traits>

namespace hone {
namespace {

struct Any {
  template <class T>
  operator T() const;
};

template <class Struct, class... Fields>
constexpr size_t count_fields() {
  if constexpr (requires { Struct{Fields{}..., Any{}}; }) return count_fields<Struct, Fields..., Any>();
  return sizeof...(Fields);
}

// An operator's attributes. They are found by the compiler, so none can be left out.
template <class Op>
auto attributes(const Op& op) {
  // clang-format off
  constexpr size_t kCount = count_fields<Op>();
  if constexpr (kCount == 0) { return std::tie(); }
  else if constexpr (kCount == 1) { const auto& [a] = op; return std::tie(a); }
  else if constexpr (kCount == 2) { const auto& [a, b] = op; return std::tie(a, b); }
  else if constexpr (kCount == 3) { const auto& [a, b, c] = op; return std::tie(a, b, c); }
  else if constexpr (kCount == 4) { const auto& [a, b, c, d] = op; return std::tie(a, b, c, d); }
  else if constexpr (kCount == 5) { const auto& [a, b, c, d, e] = op; return std::tie(a, b, c, d, e); }
  else if constexpr (kCount == 6) { const auto& [a, b, c, d, e, f] = op; return std::tie(a, b, c, d, e, f); }
  else if constexpr (kCount == 7) { const auto& [a, b, c, d, e, f, g] = op; return std::tie(a, b, c, d, e, f, g); }
  else if constexpr (kCount == 8) { const auto& [a, b, c, d, e, f, g, h] = op; return std::tie(a, b, c, d, e, f, g, h); }
  else if constexpr (kCount == 9) { const auto& [a, b, c, d, e, f, g, h, i] = op; return std::tie(a, b, c, d, e, f, g, h, i); }
  else if constexpr (kCount == 10) { const auto& [a, b, c, d, e, f, g, h, i, j] = op; return std::tie(a, b, c, d, e, f, g, h, i, j); }
  else { const auto& [a, b, c, d, e, f, g, h, i, j, k] = op; return std::tie(a, b, c, d, e, f, g, h, i, j, k); }
  // clang-format on
}

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

struct Hasher {
  void add(const auto&... parts) { (add_one(parts), ...); }

  void add_one(const Number auto& number) { result = digest(std::as_bytes(std::span(&number, 1)), result); }
  template <Number T>
  void add_one(const std::vector<T>& numbers) {
    result = digest(std::as_bytes(std::span(numbers)), result);
  }
  void add_one(const std::vector<std::vector<float>>& lists) {
    for (const auto& list : lists) add(list.size(), list);
  }
  void add_one(const Expr& expression) { result = digest(expression.text(), result); }
  void add_one(Activation activation) { add(op::gate(activation).expression); }
  void add_one(const Matrix& matrix) {
    const auto& [name, type, rows, columns, count, pieces, convert, scales] = matrix;
    result = digest(name, result);
    add(type, rows, columns, count, pieces.size(), static_cast<bool>(convert), scales);
    for (const Location& piece : pieces) add(piece.offset);
  }
  template <class Struct>
    requires std::is_aggregate_v<Struct>
  void add_one(const Struct& fields) {
    std::apply([&](const auto&... parts) { add(parts...); }, attributes(fields));
  }

  Digest result;
};

}  // namespace

Digest digest(const Graph& graph, Digest previous) {
  Hasher hasher{previous};
  for (const Node& node : graph.nodes()) {
    hasher.add(node.op.index(), node.inputs, node.width);
    std::visit([&](const auto& op) { hasher.add(op); }, node.op);
  }
  return hasher.result;
}

}  // namespace hone
