#pragma once

#include <vector>

#include "backend/cpu/source/abi.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace hone::cpu {

// MoE routing: top-k and softmax. It gives a step's (token, expert) pairs, as entries sorted by expert and then by
// token.
class Routing {
 public:
  void route(const op::Moe& op, abi::Rows logits, int tokens, const ThreadTeam& team);

  std::vector<abi::MatmulGroup> groups;  // the experts that have tokens
  std::vector<int> entry_tokens;
  std::vector<int> entry_experts;
  std::vector<float> entry_weights;

 private:
  struct Choice {
    int expert;
    float weight;
  };

  static void choose(const op::Moe& op, const float* logits, Choice* best);

  std::vector<Choice> choices_;  // [token][used]
  std::vector<int> next_entry_;  // [expert]
};

}  // namespace hone::cpu
