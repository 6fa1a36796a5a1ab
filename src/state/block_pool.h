#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "graph/state_memory.h"

namespace hone::state {

// An allocator of equal blocks: KV pages, window pages or snapshots. The lowest free block goes first, so that blocks
// taken together are contiguous.
class BlockPool {
 public:
  explicit BlockPool(std::unique_ptr<StateMemory> memory);  // null for a pool that is never used

  // Its contents are undefined. Throws, and changes nothing, if there is no memory for it.
  std::byte* take();
  void give(std::byte* block);
  // Returns the memory of all free blocks but the next `keep` to the system.
  void trim(size_t keep);

  [[nodiscard]] StateMemory& memory() const { return *memory_; }
  [[nodiscard]] size_t block_bytes() const { return block_bytes_; }
  [[nodiscard]] size_t taken() const { return end_ - free_.size(); }
  [[nodiscard]] size_t taken_bytes() const { return taken() * block_bytes_; }
  [[nodiscard]] size_t spare_bytes() const { return spare_ * block_bytes_; }  // free, yet still in memory

 private:
  std::unique_ptr<StateMemory> memory_;
  size_t block_bytes_;
  size_t end_ = 0;               // no block from here on has been taken yet
  std::map<size_t, bool> free_;  // those before it, and whether each is still in memory
  size_t spare_ = 0;
};

}  // namespace hone::state
