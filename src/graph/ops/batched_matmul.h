#pragma once

#include "graph/ops/concat.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"

namespace hone::op {

// (x) -> each of its heads, multiplied by a matrix of that head's own.
struct BatchedMatmul {
  Matrix weight;

  int64_t shape(Shapes& in) const {
    in.begin(weight.name, 1);
    in.within("the number of heads", weight.count, kMaxHeadSize);
    in.matrix(weight, weight.count, kMaxWidth / weight.count);
    in.equal("the heads' width", in[0], int64_t{weight.count} * weight.columns);
    return int64_t{weight.count} * weight.rows;
  }
  [[nodiscard]] std::vector<const Matrix*> matrices() const { return {&weight}; }
  [[nodiscard]] Cost cost(int /*depth*/) const { return matmul_cost(weight, weight.count); }

  void reference(const ReferenceCall& call) const {
    using reference::row;
    for (int head = 0; head < weight.count; ++head) {
      Matmul{}.multiply(weight.read_floats(head, 0, weight.rows), 0, row(call.inputs[0], head, weight.columns),
                        row(call.out, head, weight.rows));
    }
  }

  Value decompose(auto& graph, std::span<const Value> inputs) const {
    std::vector<Value> heads;
    for (int head = 0; head < weight.count; ++head) {
      Matrix own{weight.name, weight.type, weight.rows, weight.columns, 1, {weight.locate(head)}};
      own.convert = [all = weight, head](int /*index*/, int first, int length, std::byte* out) {
        all.read_rows(head, first, length, out);
      };
      own.scales = {weight.scale(head)};
      heads.push_back(graph.add(Matmul{std::move(own)}, {graph.add(Gather{weight.columns, {head}}, {inputs[0]})}));
    }
    return graph.add(Concat{weight.count}, heads);
  }
};

}  // namespace hone::op
