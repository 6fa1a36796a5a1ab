#include "state/block_pool.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/fail.h"

namespace hone::state {

BlockPool::BlockPool(std::unique_ptr<StateMemory> memory)
    : memory_(std::move(memory)),
      block_bytes_(memory_ ? memory_->shape().state_bytes + memory_->shape().extra_bytes : 0) {}

std::byte* BlockPool::take() {
  if (free_.empty()) {
    if (end_ == memory_->shape().blocks) fail("the state pool is exhausted; please report this");
    memory_->claim(end_);
    return memory_->block(end_++);
  }
  const auto [index, in_memory] = *free_.begin();
  if (!in_memory) memory_->claim(index);
  free_.erase(free_.begin());
  spare_ -= in_memory ? 1 : 0;
  return memory_->block(index);
}

void BlockPool::give(std::byte* block) {
  free_.emplace(memory_->index(block), true);
  ++spare_;
}

void BlockPool::trim(size_t keep) {
  if (spare_ == 0) return;
  auto block = std::next(free_.begin(), static_cast<ptrdiff_t>(std::min(keep, free_.size())));
  while (block != free_.end()) {
    // Whole runs at a time: blocks do not end where the system's pages do.
    const size_t first = block->first;
    size_t last = first;
    const size_t spare_before = spare_;
    for (; block != free_.end() && block->first == last; ++block, ++last) {
      spare_ -= block->second ? 1 : 0;
      block->second = false;
    }
    if (spare_ < spare_before) memory_->release(first, last == end_ ? memory_->shape().blocks : last);
  }
}

}  // namespace hone::state
