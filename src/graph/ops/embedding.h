#pragma once

#include "graph/operator.h"

namespace hone::op {

// () -> scale * the token's row of the table. Where a token has several rows, it is the one numbered `row`.
// The table is never loaded: a row is read from the file when it is needed.
struct Embedding {
  Matrix table;
  float scale = 1;
  int rows_per_token = 1;
  int row = 0;
  bool takes_images = false;  // an image's token gives its own row instead, unscaled
  int axis = -1;              // of a position embedding: the coordinate that takes the token's place

  [[nodiscard]] int tokens() const { return table.rows / rows_per_token; }

  int64_t shape(Shapes& in) const {
    in.begin("the embedding", 0);
    in.matrix(table, 1, /*most_rows=*/1 << 30);
    in.divides("a token's rows", rows_per_token, table.rows);
    in.within("the row", row + 1, rows_per_token);
    return table.columns;
  }

  void reference(const ReferenceCall& call) const {
    if (takes_images && call.token.image_row != nullptr) {
      std::copy_n(call.token.image_row, call.out.size(), call.out.begin());
      return;
    }
    const int index = axis < 0 ? call.token.token : call.token.coordinates[axis] % tokens();
    thread_local std::vector<std::byte> stored;
    stored.resize(table.row_bytes());
    table.read_rows(0, index * rows_per_token + row, 1, stored.data());
    dequantize(table.type, stored.data(), call.out);
    for (float& value : call.out) value *= scale * table.scale(0);
  }
};

}  // namespace hone::op
