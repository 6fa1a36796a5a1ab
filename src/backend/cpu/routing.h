#pragma once

#include <vector>

#include "backend/cpu/source/abi.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace hone::cpu {

// MoE routing. It gives a step's (token, expert) pairs, as entries sorted by expert and then by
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

  static void find_best(std::span<const float> scores, std::span<Choice> best);
  static void choose_by_softmax(const op::Moe& op, In logits, std::span<Choice> best);
  static void choose_by_sigmoid(const op::Moe& op, In logits, std::span<Choice> best);
  static void choose(const op::Moe& op, const float* logits, Choice* best);

  std::vector<Choice> choices_;  // [token][used]
  std::vector<int> next_entry_;  // [expert]
};

}  // namespace hone::cpu
