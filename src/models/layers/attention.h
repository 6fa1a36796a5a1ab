#pragma once

#include <optional>

#include "models/builder.h"
#include "models/layers/rope.h"

namespace hone {

struct AttentionStyle {
  bool head_norms = false;       // of queries and keys, before RoPE
  bool value_norm = false;       // with no weights
  bool values_are_keys = false;  // before their norms: there is no matrix for values
  bool gated = false;            // each query head is followed by the gate of that head's output
  bool sinks = false;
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

  // As the hyper-parameters describe it, for a model that has no windows.
  Attention(Builder& builder, AttentionStyle style);
  Attention(Builder& builder, AttentionStyle style, op::Attention attend, RopeSettings rope);

  [[nodiscard]] Attention with_window(int window) const;

  Value operator()(Builder& builder, Value stream, Value x) const;
  // What the layer adds to the stream. It attends to `cached` if that is set, and otherwise sets it.
  Value branch(Builder& builder, Value x, std::optional<Cached>& cached) const;

 private:
  op::Matmul read_projection(Builder& builder, int role) const;
  Value norm_and_rope(Builder& builder, Weight norm, Value heads) const;

  AttentionStyle style_;
  op::Attention op_;
  Value rope_table_;
  float norm_gain_ = 1;  // of the elements that RoPE covers
};

// The heads and the scale.
op::Attention read_attention(const Builder& builder);

// The current layer's window, or 0. Unless the file says otherwise, the last of every `period` layers has none.
int read_window(const Builder& builder, int period);

}  // namespace hone
