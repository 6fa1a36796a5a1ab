#pragma once

#include "graph/operator.h"

namespace hone::op {

// (the latest tokens, newest first) -> for each head, the row of the table at a hash of the last few tokens. The first
// heads take two tokens, the next three, and so on. A token is given as its id plus 1, and as 0 before the text starts.
// Like an Embedding's, the table is never loaded.
struct NgramEmbedding {
  Matrix table;
  std::vector<int64_t> multipliers;  // [token]
  std::vector<int64_t> first_rows;   // [head]
  std::vector<int64_t> row_counts;
  int separator = 0;  // this token stands for itself, for all before it, and for none

  int64_t shape(Shapes& in) const {
    in.begin("the n-gram embedding", 1);
    in.matrix(table, 1, /*most_rows=*/1 << 30);
    in.within("the longest n-gram", std::ssize(multipliers), in[0]);
    in.within("the number of heads", std::ssize(first_rows), kMaxHeadSize);
    in.divides("the number of n-gram lengths", std::ssize(multipliers) - 1, std::ssize(first_rows));
    in.equal("the number of heads' sizes", std::ssize(row_counts), std::ssize(first_rows));
    for (size_t head = 0; head < first_rows.size(); ++head) {
      in.within("a head's rows", row_counts[head], table.rows);
      in.require(first_rows[head] >= 0 && first_rows[head] <= table.rows - row_counts[head], "a head's first row",
                 static_cast<double>(first_rows[head]));
    }
    return std::ssize(first_rows) * table.columns;
  }

  void reference(const ReferenceCall& call) const {
    const size_t heads = first_rows.size() / (multipliers.size() - 1);
    uint64_t hash = 0;
    bool cut = false;
    for (size_t back = 0; back < multipliers.size(); ++back) {
      const int64_t token = std::llrint(call.inputs[0][back]) - 1;
      cut = cut || (back > 0 && (token < 0 || token == separator));
      hash ^= static_cast<uint64_t>(cut ? separator : token) * multipliers[back];
      for (size_t head = (back - 1) * heads; back > 0 && head < back * heads; ++head) {
        const auto index = static_cast<int>(first_rows[head] + hash % row_counts[head]);
        std::ranges::copy(table.read_floats(0, index, 1), &call.out[head * table.columns]);
      }
    }
  }
};

}  // namespace hone::op
