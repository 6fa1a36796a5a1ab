#include "backend/cpu/expert_cache.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace hone::cpu {
namespace {

constexpr int kWave = 8;                   // experts that are worth waking the other threads for
constexpr float kSlowWeight = 1.F / 2048;  // of one choice, of which a token makes several
constexpr float kQuickWeight = 1.F / 32;
constexpr float kQuickShare = 0.2F;
constexpr float kUntouchable = std::numeric_limits<float>::infinity();

}  // namespace

void ExpertCache::want(std::span<const abi::MatmulGroup> groups) {
  for (const abi::MatmulGroup& group : wanted_) experts_[group.matrix].turn = -1;
  wanted_.assign(groups.begin(), groups.end());
  for (int turn = 0; turn < wanted(); ++turn) experts_[wanted_[turn].matrix].turn = turn;
  served_ = taken_ = placed_ = 0;
}

void ExpertCache::remember() {
  float choices = 0;
  for (const abi::MatmulGroup& group : wanted_) choices += static_cast<float>(group.count);
  const float slow = std::min(0.5F, choices * kSlowWeight);
  const float quick = std::min(0.5F, choices * kQuickWeight);
  for (Expert& expert : experts_) {
    const float share = expert.turn >= 0 ? static_cast<float>(wanted_[expert.turn].count) / choices : 0;
    expert.often += slow * (share - expert.often);
    expert.lately += quick * (share - expert.lately);
  }
}

// The least goes first. Shares are under 2, so an awaited expert goes after all others, and the last awaited first.
float ExpertCache::claim(const Slot& slot) const {
  if (slot.loading) return kUntouchable;
  if (slot.expert < 0) return -1;
  const Expert& expert = experts_[slot.expert];
  if (!awaits(slot.expert)) return expert.often + kQuickShare * expert.lately;
  // It would have to be read again, which is worth it only to complete the next wave.
  return expert.turn > placed_ && placed_ < wave_end() ? static_cast<float>(2 + wanted() - expert.turn) : kUntouchable;
}

std::optional<ExpertCache::Load> ExpertCache::begin_load() {
  placed_ = std::max(placed_, taken_);
  while (placed_ < wanted() && experts_[wanted_[placed_].matrix].slot >= 0) ++placed_;
  if (placed_ == wanted()) return std::nullopt;
  const auto slot = std::ranges::min_element(slots_, {}, [this](const Slot& each) { return claim(each); });
  if (claim(*slot) == kUntouchable) return std::nullopt;

  const Load load{wanted_[placed_++].matrix, static_cast<int>(slot - slots_.begin())};
  if (slot->expert >= 0) experts_[slot->expert].slot = -1;
  *slot = {.expert = load.expert, .loading = true, .unused = true};
  experts_[load.expert].slot = load.slot;
  return load;
}

void ExpertCache::end_load(Load load, bool succeeded) {
  slots_[load.slot].loading = false;
  if (succeeded) return;
  slots_[load.slot] = {};
  experts_[load.expert].slot = -1;
}

int ExpertCache::wave_end() const {
  return std::min(wanted(), served_ + std::min(kWave, static_cast<int>(slots_.size())));
}

bool ExpertCache::ready(int turn) const {
  const int slot = experts_[wanted_[turn].matrix].slot;
  return slot >= 0 && !slots_[slot].loading;
}

bool ExpertCache::wave_ready() const {
  for (int turn = served_; turn < wave_end(); ++turn) {
    if (!ready(turn)) return false;
  }
  return true;
}

int ExpertCache::take_wave(std::vector<abi::MatmulGroup>& wave) {
  int missed = 0;
  for (; taken_ < wanted() && ready(taken_); ++taken_) {
    abi::MatmulGroup& group = wave.emplace_back(wanted_[taken_]);
    group.matrix = experts_[group.matrix].slot;
    missed += std::exchange(slots_[group.matrix].unused, false) ? 1 : 0;
  }
  return missed;
}

}  // namespace hone::cpu
