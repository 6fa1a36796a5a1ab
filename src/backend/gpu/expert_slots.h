#pragma once

#include <span>
#include <vector>

#include "backend/gpu/kernels/records.h"

namespace hone::gpu {

// The expert cache's policy on a device: which experts lie in each layer's slots. It does no I/O.
//
// LRU would upload every expert that is missed, and the bus is slower than the CPU is at computing it. So this keeps
// the experts with the highest rates of use, and swaps two only when the difference pays for the upload.
class ExpertSlots {
 public:
  struct Move {
    int layer = 0;
    int expert = 0;
    int slot = 0;
  };

  // Adds a layer, whose first experts fill its slots.
  void add_layer(int experts, int used, int slots);

  // -1 if it is not on the device, or not yet.
  [[nodiscard]] int slot_of(int layer, int expert) const { return layers_[layer].experts[expert].slot; }
  // The chance that the next token chooses it.
  [[nodiscard]] float rate(int layer, int expert) const { return layers_[layer].experts[expert].rate(); }

  // A step's choices.
  void count(int layer, std::span<const ChoiceRecord> choices);
  // The best swaps, at most one in each layer. Their slots are empty until `finish`.
  std::vector<Move> begin_moves(size_t most);
  void finish(const Move& move) { layers_[move.layer].experts[move.expert].slot = move.slot; }

 private:
  struct Expert {
    int slot = -1;
    // Uses for a token, as a slow and a quick moving average.
    float often = 0;
    float lately = 0;

    [[nodiscard]] float rate() const;
  };
  struct Layer {
    std::vector<Expert> experts;
    int used = 0;

    // The part of the differences between its rates that is more than chance.
    [[nodiscard]] float reliability() const;
  };

  std::vector<Layer> layers_;
};

}  // namespace hone::gpu
