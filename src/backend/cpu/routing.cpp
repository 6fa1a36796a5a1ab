#include "backend/cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.h"

namespace hone::cpu {

void Routing::choose(const op::Moe& op, const float* logits, Choice* best) {
  const int experts = op.gate.count;
  for (int expert = 0; expert < experts; ++expert) {
    const float logit = logits[expert];
    if (expert >= op.used && !(logit > best[op.used - 1].weight)) continue;
    int place = std::min(expert, op.used - 1);
    for (; place > 0 && logit > best[place - 1].weight; --place) best[place] = best[place - 1];
    best[place] = {expert, logit};
  }

  const float peak = best[0].weight;
  float total = 0;
  for (int i = 0; i < op.used; ++i) total += best[i].weight = std::exp(best[i].weight - peak);
  if (!op.renormalize) {
    total = 0;
    for (int expert = 0; expert < experts; ++expert) total += std::exp(logits[expert] - peak);
  }
  for (int i = 0; i < op.used; ++i)
    best[i].weight = best[i].weight / total * (op.scales.empty() ? 1 : op.scales[best[i].expert]);
}

void Routing::route(const op::Moe& op, abi::Rows logits, int tokens, const ThreadTeam& team) {
  constexpr int kTaskTokens = 4;
  const size_t used = op.used;
  choices_.resize(tokens * used);
  team.run(ceil_div(tokens, kTaskTokens), [&](int task) {
    for (int t = task * kTaskTokens; t < std::min(tokens, (task + 1) * kTaskTokens); ++t) {
      choose(op, logits.at(t), &choices_[t * used]);
    }
  });

  next_entry_.assign(op.gate.count, 0);
  for (const Choice& choice : choices_) ++next_entry_[choice.expert];
  groups.clear();
  for (int expert = 0, first = 0; expert < op.gate.count; ++expert) {
    const int count = std::exchange(next_entry_[expert], first);
    if (count > 0) groups.push_back({expert, first, count});
    first += count;
  }

  entry_tokens.resize(choices_.size());
  entry_experts.resize(choices_.size());
  entry_weights.resize(choices_.size());
  for (size_t i = 0; i < choices_.size(); ++i) {
    const int entry = next_entry_[choices_[i].expert]++;
    entry_tokens[entry] = static_cast<int>(i / used);
    entry_experts[entry] = choices_[i].expert;
    entry_weights[entry] = choices_[i].weight;
  }
}

}  // namespace hone::cpu
