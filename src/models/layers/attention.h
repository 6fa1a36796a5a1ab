#pragma once

#include <optional>

#include "models/builder.h"
#include "models/layers/rope.h"

namespace hone {

struct AttentionStyle {
  bool head_norms = false;        // of queries and keys, before RoPE
  bool row_norms = false;         // likewise, but over all their heads at once
  bool unit_norms = false;        // the head norms have no weights, unless the file holds some
  bool value_norm = false;        // with no weights
  bool values_are_keys = false;   // before their norms: there is no matrix for values
  bool gated = false;             // each query head is followed by the gate of that head's output
  Activation own_gate = nullptr;  // of the output, by a matrix of its own: for each element, or for each head
  bool sinks = false;
  bool windows = false;  // the file's window is that of every layer, unless it lists them
  double rope_fraction = 1;
  op::Rope::Pairs pairs = op::Rope::Pairs::halves;
  bool shuffled_in_gguf = false;  // its converter puts the rows of each of RoPE's pairs side by side
  // For M-RoPE: the pairs that follow an image's time, rows and columns, unless the file says otherwise.
  std::array<int, 3> rope_sections{};
};

// GQA with RoPE, as a Sublayer. Making it adds the RoPE table that its layers share.
class Attention {
 public:
  struct Cached {
    Value keys;
    Value values;
  };

  // As the hyper-parameters describe it.
  Attention(Builder& builder, AttentionStyle style);
  Attention(Builder& builder, AttentionStyle style, op::Attention attend, const RopeSettings& rope);

  [[nodiscard]] Attention with_window(int window) const;

  [[nodiscard]] Attention without_rope() const;
  // Sparse attention, given the indexer's queries and key before their RoPE.
  [[nodiscard]] Attention with_indexer(Builder& builder, op::Attention::Indexer indexer, Value queries,
                                       Value key) const;

  Value operator()(Builder& builder, Value stream, Value x) const;
  // What the layer adds to the stream. It attends to `cached` if that is set, and otherwise sets it.
  Value branch(Builder& builder, Value x, std::optional<Cached>& cached) const;

 private:
  op::Matmul read_projection(Builder& builder, int role) const;
  Value norm_and_rope(Builder& builder, Weight norm, Value heads, Value table) const;

  AttentionStyle style_;
  op::Attention op_;
  Value rope_table_;
  Value query_table_;
  bool ropes_ = true;
  std::vector<Value> indexer_inputs_;
};

// Llama's GGUF converter permutes the rows of q and k, which puts the elements of each of RoPE's pairs side by side.
AttentionStyle llama_style(const Config& config);

// The heads and the scale.
op::Attention read_attention(const Builder& builder);

// Adds the table, and lets the model's context grow to what the settings reach.
Value add_rope_table(Builder& builder, const RopeSettings& rope, std::vector<int> axes = {});
// That table or, where queries grow with their position, one for them.
Value add_query_table(Builder& builder, Value table);

// The current layer's window, or 0. Unless the file says otherwise, the last of every `period` layers has none,
// or else the first.
int read_window(const Builder& builder, int period, bool first_is_full = false);

}  // namespace hone
