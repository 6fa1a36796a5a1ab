#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/source/abi.h"

namespace hone::cpu {

// The cache policy for one matmul: which experts lie in its slots, which to read next, and which to evict. It does no
// I/O.
class ExpertCache {
 public:
  struct Load {
    int expert = 0;
    int slot = 0;
  };

  ExpertCache(int experts, int slots) : experts_(experts), slots_(slots) {}

  // The groups that are to be served next, in this order. They may be more than there are slots.
  void want(std::span<const abi::MatmulGroup> groups);
  // Counts the wanted groups towards their experts' frequencies.
  void remember();

  // Gives a slot to the first wanted expert that lacks one, if one can be spared now.
  std::optional<Load> begin_load();
  void end_load(Load load, bool succeeded);
  [[nodiscard]] bool awaits(int expert) const { return experts_[expert].rank >= served_; }

  // Frees the slots of the wave that was taken last.
  void end_wave() { served_ = taken_; }
  [[nodiscard]] bool wave_ready() const;
  // Appends the next groups that are ready, with slots for experts. Returns how many of them had to be read.
  int take_wave(std::vector<abi::MatmulGroup>& wave);

 private:
  struct Expert {
    int slot = -1;
    int rank = -1;     // its place among the wanted
    float often = 0;   // its fraction of the tokens, as a slow moving average
    float lately = 0;  // the same, as a quick one
  };
  struct Slot {
    int expert = -1;
    bool loading = false;
    bool unused = false;  // since it was read
  };

  [[nodiscard]] int wanted() const { return static_cast<int>(wanted_.size()); }
  [[nodiscard]] int wave_end() const;
  [[nodiscard]] bool ready(int rank) const;
  [[nodiscard]] float priority(const Slot& slot) const;

  std::vector<Expert> experts_;
  std::vector<Slot> slots_;
  std::vector<abi::MatmulGroup> wanted_;
  int served_ = 0;  // places among the wanted
  int taken_ = 0;
  int placed_ = 0;  // all before it have been given a slot
};

}  // namespace hone::cpu
