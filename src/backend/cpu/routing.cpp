#include "backend/cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.h"

namespace hone::cpu {

// With their scores for weights.
void Routing::find_best(std::span<const float> scores, std::span<Choice> best) {
  const auto count = static_cast<int>(best.size());
  for (int index = 0; const float score : scores) {
    if (index < count || score > best.back().weight) {
      int place = std::min(index, count - 1);
      for (; place > 0 && score > best[place - 1].weight; --place) best[place] = best[place - 1];
      best[place] = {index, score};
    }
    ++index;
  }
}

void Routing::choose_by_softmax(const op::Moe& op, In logits, std::span<Choice> best) {
  find_best(logits, best);
  const float peak = best[0].weight;
  float total = 0;
  for (Choice& choice : best) total += choice.weight = std::exp(choice.weight - peak);
  if (!op.renormalize) {
    total = 0;
    for (const float logit : logits) total += std::exp(logit - peak);
  }
  for (Choice& choice : best) choice.weight /= total;
}

void Routing::choose_by_sigmoid(const op::Moe& op, In logits, std::span<Choice> best) {
  const auto& [bias, groups, groups_used] = op.sigmoids;
  const auto sigmoid = [&](size_t expert) { return 1 / (1 + std::exp(-logits[expert])); };
  thread_local std::vector<float> scores;
  scores.resize(logits.size());
  for (size_t expert = 0; expert < scores.size(); ++expert) scores[expert] = sigmoid(expert) + bias[expert];

  if (groups_used < groups) {
    const auto group = [size = scores.size() / groups](int index) { return reference::row(Out(scores), index, size); };
    std::array<float, op::Moe::Sigmoids::kMostGroups> sums{};
    std::array<Choice, op::Moe::Sigmoids::kMostGroups> order{};
    for (int index = 0; index < groups; ++index) {
      find_best(group(index), std::span(order).first(2));
      sums[index] = order[0].weight + order[1].weight;
    }
    find_best(std::span(sums).first(groups), std::span(order).first(groups));
    for (int rank = groups_used; rank < groups; ++rank) std::ranges::fill(group(order[rank].expert), -HUGE_VALF);
  }

  find_best(scores, best);
  float total = 1e-20F;
  for (Choice& choice : best) total += choice.weight = sigmoid(choice.expert);
  for (Choice& choice : best) choice.weight /= op.renormalize ? total : 1;
}

void Routing::choose(const op::Moe& op, const float* logits, Choice* best) {
  const std::span chosen(best, op.used);
  (op.takes_sigmoids() ? choose_by_sigmoid : choose_by_softmax)(op, In(logits, op.up.count), chosen);
  for (Choice& choice : chosen) choice.weight *= op.scales.empty() ? 1 : op.scales[choice.expert];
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

  next_entry_.assign(op.up.count, 0);
  for (const Choice& choice : choices_) ++next_entry_[choice.expert];
  groups.clear();
  for (int expert = 0, first = 0; expert < op.up.count; ++expert) {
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
