#pragma once

#include <span>
#include <vector>

#include "backend/random_graph.h"
#include "hone/request.h"

namespace hone::doctor {

// Attention for a deep RandomSequence, whose result depends sharply on every position that it should or should not see.
//
// Queries, keys and values are one-hot. A Hadamard matrix turns such a vector into one whose elements all have the
// same size, which even a 4-bit cache holds exactly. A key names its token's place in the page, and a query asks for
// one place: so a head finds one needle in each page, and gives the mean of their values. The places asked for lie on
// both sides of the causal edge, of the window's start and of a page's end.
//
// The pages' kinds come in pairs with opposite values, so the sum over a thousand pages is only as large as a few of
// its terms. One needle more or fewer changes a row by a tenth or more, at any depth.
class Needles {
 public:
  // `head_size` is at least kPageTokens.
  Needles(int heads, int kv_heads, int head_size, int window);

  void build(RandomGraph& builder) const;
  // The row of the last of these tokens, by counting: the reference operator would take a second for each.
  [[nodiscard]] std::vector<float> expected(std::span<const Token> tokens) const;

 private:
  struct OneHot {
    int channel = 0;
    float sign = 1;
  };

  [[nodiscard]] int place_sought(Token token, int head) const;
  [[nodiscard]] OneHot key(int place, int kv_head) const;
  [[nodiscard]] OneHot value(Token token, int kv_head) const;
  [[nodiscard]] int kv_head_of(int head) const { return head / (op_.heads / op_.kv_heads); }

  op::Attention op_;
};

}  // namespace hone::doctor
