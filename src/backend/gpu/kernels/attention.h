#pragma once

#include <array>
#include <memory>

#include "backend/gpu/kernels/rows.h"

namespace hone::gpu {

// Attention is three launches: write the step's keys and values to the KV cache; run flash attention on each split of
// the context (split-KV, as in flash-decoding); merge the splits. Latent and sparse attention first store their second
// queries and keys, and sparse attention then selects its blocks.
struct AttentionSpec {
  op::Attention op;
  int bits = 0;
  size_t page_at = 0;
  std::vector<RowProgram> inputs;  // q, k and any v
  Operand sinks;
  Operand queries;
  Operand partials;
  int slots = 0;  // rows of `partials`
  Operand result;
  std::vector<RowProgram> second_inputs;
  Operand second_queries;
  Operand selected;  // [token][blocks + 1]
  bool keys_only = op.latent();

  // RoPE's part of latent attention, or the indexer, as an attention whose KV cache follows this one's.
  [[nodiscard]] AttentionSpec second() const;

  [[nodiscard]] Count tokens() const { return op.window > 0 ? Count::window_tokens : Count::tokens; }
  [[nodiscard]] Count splits() const { return op.window > 0 ? Count::window_splits : Count::splits; }
  [[nodiscard]] int size() const;  // of a head, padded
  [[nodiscard]] int head_bytes() const;
  [[nodiscard]] size_t page_bytes() const;
  [[nodiscard]] int query_row_bytes(int query_bits) const { return op.heads * (size() * query_bits / 8 + 16); }
  [[nodiscard]] int partial_row_bytes() const { return op.heads * (4 * size() + 16); }
  // GQA: how many of one KV head's query heads a block takes. It divides their number, and is at most `rows`.
  [[nodiscard]] int group(int rows) const;
};

// Whether the first launch can run this program itself.
bool stores_heads_of(const RowProgram& program, const op::Attention& op);

// The bits to which queries are rounded: 8 or 16 on the matrix unit, or else 32.
int query_bits_of(const Target& target, const AttentionSpec& spec);

std::vector<std::unique_ptr<Kernel>> attention_kernels(const Target& target, const AttentionSpec& spec);

}  // namespace hone::gpu
