#include "backend/cpu/expert_cache.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace hone::cpu {
namespace {

constexpr int kWave = 8;                   // experts that are worth waking the other threads for
constexpr float kSlowWeight = 1.F / 2048;  // of one choice, of which a token makes several
constexpr float kQuickWeight = 1.F / 32;
constexpr float kRecencyWeight = 0.2F;
constexpr float kPinned = std::numeric_limits<float>::infinity();

}  // namespace

void ExpertCache::want(std::span<const abi::MatmulGroup> groups) {
  for (const abi::MatmulGroup& group : wanted_) experts_[group.matrix].rank = -1;
  wanted_.assign(groups.begin(), groups.end());
  for (int rank = 0; rank < wanted(); ++rank) experts_[wanted_[rank].matrix].rank = rank;
  served_ = taken_ = placed_ = 0;
}

void ExpertCache::remember() {
  float choices = 0;
  for (const abi::MatmulGroup& group : wanted_) choices += static_cast<float>(group.count);
  const float slow = std::min(0.5F, choices * kSlowWeight);
  const float quick = std::min(0.5F, choices * kQuickWeight);
  for (Expert& expert : experts_) {
    const float fraction = expert.rank >= 0 ? static_cast<float>(wanted_[expert.rank].count) / choices : 0;
    expert.often += slow * (fraction - expert.often);
    expert.lately += quick * (fraction - expert.lately);
  }
}

// The slot with the lowest priority is evicted. Frequencies are under 2, so an awaited expert goes after all others,
// and the last awaited goes first.
float ExpertCache::priority(const Slot& slot) const {
  if (slot.loading) return kPinned;
  if (slot.expert < 0) return -1;
  const Expert& expert = experts_[slot.expert];
  if (!awaits(slot.expert)) return expert.often + kRecencyWeight * expert.lately;
  // It would have to be read again, which is worth it only to complete the next wave.
  return expert.rank > placed_ && placed_ < wave_end() ? static_cast<float>(2 + wanted() - expert.rank) : kPinned;
}

std::optional<ExpertCache::Load> ExpertCache::begin_load() {
  placed_ = std::max(placed_, taken_);
  while (placed_ < wanted() && experts_[wanted_[placed_].matrix].slot >= 0) ++placed_;
  if (placed_ == wanted()) return std::nullopt;
  const auto slot = std::ranges::min_element(slots_, {}, [this](const Slot& each) { return priority(each); });
  if (priority(*slot) == kPinned) return std::nullopt;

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
  placed_ = 0;  // it may have been passed over while it had the slot
}

int ExpertCache::wave_end() const {
  return std::min(wanted(), served_ + std::min(kWave, static_cast<int>(slots_.size())));
}

bool ExpertCache::ready(int rank) const {
  const int slot = experts_[wanted_[rank].matrix].slot;
  return slot >= 0 && !slots_[slot].loading;
}

bool ExpertCache::wave_ready() const {
  for (int rank = served_; rank < wave_end(); ++rank) {
    if (!ready(rank)) return false;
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
