#pragma once

#include <map>
#include <optional>

#include "backend/cpu/program.h"
#include "base/memory.h"

namespace hone::cpu {

// A program's matrices, each packed in the layout that its kernel was compiled for, in the order of use.
class Weights {
 public:
  // Takes no memory until `load`. With `expert_slots`, a routed matmul has room for only so many of its experts, and
  // `load` leaves that empty.
  explicit Weights(const Program& program, std::optional<int> expert_slots = std::nullopt);

  // Reads the files with explicit reads, so the model is never resident twice.
  void load(ThreadPool& pool);

  // Packs stored rows into the matrix in a slot. `first` starts a stripe. Safe from several threads.
  void pack(const Matrix& matrix, int slot, int first, int rows, const std::byte* stored) const;

  [[nodiscard]] int slots(const Matrix& matrix) const { return placed_.at(&matrix).slots; }
  [[nodiscard]] size_t bytes() const { return memory_.size(); }
  // Null for null.
  [[nodiscard]] const char* find(const Matrix* matrix) const;

 private:
  struct Placed {
    abi::MatmulShape shape;
    int stripes = 0;  // of each expert
    size_t offset = 0;
    int slots = 0;
    bool streamed = false;
  };

  std::map<const Matrix*, Placed> placed_;
  Reservation memory_;
};

}  // namespace hone::cpu
