#pragma once

#include <map>
#include <memory>

#include "backend/gpu/load.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace hone::place {

// The experts that lie in main memory, and the CPU's kernels for them. One is computed at a time.
class HostExperts : public std::enable_shared_from_this<HostExperts> {
 public:
  HostExperts(EngineOptions options, int step_tokens);

  // Loads the weights. What it returns keeps this object alive.
  gpu::HostExperts add(const op::Moe& experts);

  [[nodiscard]] size_t weight_bytes() const { return weight_bytes_; }
  [[nodiscard]] size_t scratch_bytes() const;

 private:
  struct Layer;

  EngineOptions options_;
  int step_tokens_;
  ThreadPool pool_;
  std::map<size_t, Reservation> scratch_;  // by bytes, so that like layers share theirs
  size_t weight_bytes_ = 0;
};

}  // namespace hone::place
