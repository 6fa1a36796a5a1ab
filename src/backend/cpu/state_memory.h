#pragma once

#include <algorithm>
#include <cstring>

#include "base/numbers.h"
#include "base/thread_pool.h"
#include "base/topology.h"
#include "graph/state_memory.h"

namespace hone::cpu {

// A snapshot of a large model's recurrent state is tens of megabytes, which all threads help to write.
class SharedStateMemory final : public StateMemory {
 public:
  SharedStateMemory(const Shape& shape, ThreadPool& pool) : StateMemory(shape), pool_(pool) {
    if (shape.blocks > 0) interleave_over_nodes(block(0), block(shape.blocks) - block(0));
  }

  void zero(std::byte* block) override {
    in_parts(shape().state_bytes, [&](size_t at, size_t bytes) { std::memset(block + at, 0, bytes); });
  }

  void copy(std::byte* to, std::byte* from) override {
    in_parts(shape().state_bytes + shape().extra_bytes,
             [&](size_t at, size_t bytes) { std::memcpy(to + at, from + at, bytes); });
  }

 private:
  void in_parts(size_t bytes, const auto& action) {
    constexpr size_t kPart = 256 * kKiB;
    pool_.run(static_cast<int>(ceil_div(bytes, kPart)),
              [&](int part) { action(part * kPart, std::min(kPart, bytes - part * kPart)); });
  }

  ThreadPool& pool_;
};

}  // namespace hone::cpu
