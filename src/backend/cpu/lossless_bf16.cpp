#include "backend/cpu/lossless_bf16.h"

#include <atomic>

#include "base/half.h"

namespace hone::cpu {
namespace {

constexpr uint16_t kInexact = 0xffff;

// [F16]: the same number as a BF16, or kInexact.
const std::vector<uint16_t>& bf16_of_f16() {
  static const std::vector<uint16_t> table = [] {
    std::vector<uint16_t> all(1 << 16);
    for (size_t half = 0; half < all.size(); ++half) {
      const auto bits = std::bit_cast<uint32_t>(from_f16(static_cast<uint16_t>(half)));
      all[half] = (bits & 0xffff) == 0 ? bits >> 16 : kInexact;
    }
    return all;
  }();
  return table;
}

// Returns whether they were all exact.
bool read_as_bf16(const Matrix& matrix, int first, std::span<uint16_t> rows) {
  matrix.read_rows(0, first, static_cast<int>(rows.size() / matrix.columns), reinterpret_cast<std::byte*>(rows.data()));
  const uint16_t* table = bf16_of_f16().data();
  bool exact = true;
  for (uint16_t& weight : rows) exact &= (weight = table[weight]) != kInexact;
  return exact;
}

bool is_all_bf16(const Matrix& matrix, ThreadPool& pool) {
  constexpr int kTaskRows = 32;
  std::atomic<bool> exact = true;
  pool.run(ceil_div(matrix.rows, kTaskRows), [&](int task) {
    if (!exact) return;
    std::vector<uint16_t> rows(size_t{1} * std::min(kTaskRows, matrix.rows - task * kTaskRows) * matrix.columns);
    if (!read_as_bf16(matrix, task * kTaskRows, rows)) exact = false;
  });
  return exact;
}

}  // namespace

Graph with_lossless_bf16(const Graph& graph, ThreadPool& pool) {
  Graph result;
  for (Node node : graph.nodes()) {
    auto* op = std::get_if<op::Matmul>(&node.op);
    if (op != nullptr && op->weight.type == Type::f16 && is_all_bf16(op->weight, pool)) {
      op->weight.convert = [stored = op->weight](int /*index*/, int first, int length, std::byte* out) {
        read_as_bf16(stored, first, {reinterpret_cast<uint16_t*>(out), size_t{1} * length * stored.columns});
      };
      op->weight.type = Type::bf16;
    }
    result.add(std::move(node.op), std::move(node.inputs));
  }
  return result;
}

}  // namespace hone::cpu
