#include "backend/gpu/expert_slots.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hone::gpu {
namespace {

// Tokens over which the averages forget. A prompt counts as far fewer than it has, since the reply differs from it.
constexpr float kSlowTokens = 512;
constexpr float kQuickTokens = 4;
constexpr float kMostStepTokens = 128;
constexpr float kQuickWeight = 0.1F;
constexpr float kPayback = 24;  // tokens within which a swap must save one miss

}  // namespace

float ExpertSlots::Expert::rate() const { return std::lerp(often, lately, kQuickWeight); }

// Even a router with no favourites leaves the slow averages with some variance.
float ExpertSlots::Layer::reliability() const {
  const float even = static_cast<float>(used) / static_cast<float>(experts.size());
  float variance = 0;
  for (const Expert& expert : experts)
    variance += (expert.often - even) * (expert.often - even) / static_cast<float>(experts.size());
  const float chance = even / (2 * kSlowTokens);
  return variance > chance ? 1 - chance / variance : 0;
}

void ExpertSlots::add_layer(int experts, int used, int slots) {
  const float even = static_cast<float>(used) / static_cast<float>(experts);
  Layer& layer = layers_.emplace_back(Layer{std::vector(experts, Expert{-1, even, even}), used});
  for (int slot = 0; slot < std::min(slots, experts); ++slot) layer.experts[slot].slot = slot;
}

void ExpertSlots::count(int layer, std::span<const ChoiceRecord> choices) {
  auto& [experts, used] = layers_[layer];
  const float tokens = static_cast<float>(choices.size()) / static_cast<float>(used);
  const float slow = -std::expm1(-std::min(tokens, kMostStepTokens) / kSlowTokens);
  const float quick = -std::expm1(-tokens / kQuickTokens);
  for (Expert& expert : experts) {
    expert.often *= 1 - slow;
    expert.lately *= 1 - quick;
  }
  for (const ChoiceRecord& choice : choices) {
    experts[choice.expert].often += slow / tokens;
    experts[choice.expert].lately += quick / tokens;
  }
}

std::vector<ExpertSlots::Move> ExpertSlots::begin_moves(size_t most) {
  struct Swap {
    float gain;
    int layer;
    Expert* in;
    Expert* out;
  };
  std::vector<Swap> swaps;
  for (int index = 0; index < std::ssize(layers_); ++index) {
    Expert* in = nullptr;
    Expert* out = nullptr;
    for (Expert& expert : layers_[index].experts) {
      if (expert.slot < 0 && (in == nullptr || expert.rate() > in->rate())) in = &expert;
      if (expert.slot >= 0 && (out == nullptr || expert.rate() < out->rate())) out = &expert;
    }
    const float gain = in != nullptr && out != nullptr ? (in->rate() - out->rate()) * layers_[index].reliability() : 0;
    if (gain * kPayback > 1) swaps.push_back({gain, index, in, out});
  }
  std::ranges::stable_sort(swaps, std::greater(), &Swap::gain);
  std::vector<Move> moves;
  for (const auto& [gain, layer, in, out] : std::span(swaps).first(std::min(most, swaps.size())))
    moves.push_back({layer, static_cast<int>(in - layers_[layer].experts.data()), std::exchange(out->slot, -1)});
  return moves;
}

}  // namespace hone::gpu
