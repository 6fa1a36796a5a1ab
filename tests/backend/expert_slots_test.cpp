// The policy of a device's expert cache, against an ideal LRU cache, whose uploads take no time.

#include "backend/gpu/expert_slots.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace hone::gpu {
namespace {

// The benchmark model on a 12 GB card, with a quarter of its layers and of the swaps that follow a step.
constexpr int kLayers = 10;
constexpr int kExperts = 256;
constexpr int kUsed = 8;
constexpr int kSlots = 113;
constexpr size_t kMoves = 4;

// As in bench/make_model.py, `skew` varies the lengths of the router's rows. `memory` is how much of its input a token
// shares with the one before it.
class RandomRouter {
 public:
  RandomRouter(float skew, float memory, uint32_t seed) : random_(seed), memory_(memory) {
    for (float& length : lengths_) length = std::exp(skew * normal_(random_));
    for (float& input : inputs_) input = normal_(random_);
  }

  std::vector<ChoiceRecord> choose() {
    for (float& input : inputs_) input = memory_ * input + std::sqrt(1 - memory_ * memory_) * normal_(random_);
    std::array<uint32_t, kExperts> order{};
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kUsed, std::greater(),
                              [&](uint32_t expert) { return lengths_[expert] * inputs_[expert]; });
    std::vector<ChoiceRecord> choices;
    for (const uint32_t expert : std::span(order).first(kUsed)) choices.push_back({expert, 1});
    return choices;
  }

 private:
  std::mt19937 random_;
  std::normal_distribution<float> normal_;
  float memory_;
  std::array<float, kExperts> lengths_{};
  std::array<float, kExperts> inputs_{};
};

struct Lru {
  Lru() { std::iota(experts.begin(), experts.end(), 0); }

  bool use(uint32_t expert) {
    const auto found = std::ranges::find(experts, expert);
    const bool hit = found < experts.begin() + kSlots;
    std::rotate(experts.begin(), found, found + 1);
    return hit;
  }

  std::array<uint32_t, kExperts> experts{};  // the latest first
};

// Fractions of the choices.
struct Outcome {
  double hits = 0;
  double lru_hits = 0;
  double uploads = 0;
};

// From a cold start. An upload ends a token after it starts.
Outcome decode(float skew, float memory, int tokens) {
  ExpertSlots slots;
  std::vector<RandomRouter> routers;
  std::array<Lru, kLayers> lru;
  for (int layer = 0; layer < kLayers; ++layer) {
    slots.add_layer(kExperts, kUsed, kSlots);
    routers.emplace_back(skew, memory, layer);
  }
  const double each = 1.0 / (tokens * kLayers * kUsed);
  Outcome outcome;
  std::vector<ExpertSlots::Move> moves;
  for (int token = 0; token < tokens; ++token) {
    for (int layer = 0; layer < kLayers; ++layer) {
      const std::vector<ChoiceRecord> choices = routers[layer].choose();
      for (const auto& [expert, weight] : choices) {
        outcome.hits += slots.slot_of(layer, static_cast<int>(expert)) >= 0 ? each : 0;
        outcome.lru_hits += lru[layer].use(expert) ? each : 0;
      }
      slots.count(layer, choices);
    }
    for (const ExpertSlots::Move& move : moves) slots.finish(move);
    moves = slots.begin_moves(kMoves);
    outcome.uploads += each * static_cast<double>(moves.size());
  }
  return outcome;
}

TEST(ExpertSlots, FindHotExpertsMoreOftenThanLru) {
  const Outcome outcome = decode(0.3F, 0, 2000);
  EXPECT_NEAR(outcome.lru_hits, 0.74, 0.03);
  EXPECT_GT(outcome.hits, outcome.lru_hits + 0.04);
  EXPECT_LT(outcome.uploads, (1 - outcome.lru_hits) / 4);
}

TEST(ExpertSlots, FollowATopicAsItDrifts) {
  const Outcome outcome = decode(0.3F, 0.7F, 2000);
  EXPECT_GT(outcome.hits, outcome.lru_hits - 0.05);
}

TEST(ExpertSlots, UploadLittleWhereNothingCanBeLearnt) {
  const Outcome outcome = decode(0, 0, 2000);
  EXPECT_NEAR(outcome.hits, 1.0 * kSlots / kExperts, 0.01);
  EXPECT_LT(outcome.uploads, 0.001);
}

}  // namespace
}  // namespace hone::gpu
