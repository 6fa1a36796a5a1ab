#pragma once

#include <array>
#include <memory>

#include "backend/gpu/kernels/rows.h"

namespace hone::gpu {

// Attention is three launches: write the step's keys and values to the KV cache; run flash attention on each split of
// the context (split-KV, as in flash-decoding); merge the splits.
struct AttentionSpec {
  op::Attention op;
  int bits = 0;
  size_t page_at = 0;
  std::array<RowProgram, 3> inputs;  // q, k and v
  Operand sinks;
  Operand queries;
  Operand partials;
  int slots = 0;  // rows of `partials`
  Operand result;

  [[nodiscard]] Count tokens() const { return op.window > 0 ? Count::window_tokens : Count::tokens; }
  [[nodiscard]] Count splits() const { return op.window > 0 ? Count::window_splits : Count::splits; }
  [[nodiscard]] int size() const;  // of a head, padded
  [[nodiscard]] int head_bytes() const;
  [[nodiscard]] size_t page_bytes() const { return size_t{1} * op.kv_heads * head_bytes(); }
  [[nodiscard]] int query_row_bytes(int query_bits) const { return op.heads * (size() * query_bits / 8 + 16); }
  [[nodiscard]] int partial_row_bytes() const { return op.heads * (4 * size() + 16); }
  // GQA: how many of one KV head's query heads a block takes. It divides their number, and is at most `rows`.
  [[nodiscard]] int group(int rows) const;
};

// Whether the first launch can run this program itself.
bool stores_heads_of(const RowProgram& program, const op::Attention& op);

// The bits to which queries are rounded: 8 or 16 on the matrix unit, or else 32.
int query_bits_of(const Target& target, const AttentionSpec& spec);

std::array<std::unique_ptr<Kernel>, 3> attention_kernels(const Target& target, const AttentionSpec& spec);

}  // namespace hone::gpu
