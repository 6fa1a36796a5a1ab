#pragma once

#include "models/builder.h"

namespace hone {

// Multi-head latent attention (MLA), as a Sublayer. The KV cache holds only the latent and RoPE's part of the key: the
// matrix that would make each head's keys is applied to its queries, and that for its values to its result.
class LatentAttention {
 public:
  explicit LatentAttention(Builder& builder);

  Value operator()(Builder& builder, Value stream, Value x) const;

 private:
  op::Attention op_;
  op::Rope rope_;
  Value rope_table_;
  double head_gain_;
};

}  // namespace hone
