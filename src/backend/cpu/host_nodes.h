#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "hone/options.h"

namespace hone::cpu {

class ExpertStream;

// Computes one node for `tokens` rows, given the first row of each input. Rows lie round_up(width, 4) floats apart.
using HostNode = std::function<void(int tokens, std::span<const float* const> inputs, float* out)>;

// The nodes of a GPU's graph that the CPU computes. They share scratch memory, so only one may run at a time.
class HostNodes : public std::enable_shared_from_this<HostNodes> {
 public:
  // Without `experts`, all of a MoE node's weights are loaded.
  HostNodes(EngineOptions options, int step_tokens, std::shared_ptr<ExpertStream> experts = nullptr);

  // Compiles a node that has no state, and loads its weights. What it returns keeps this object alive.
  HostNode add(const Graph& graph, Value value);

  [[nodiscard]] size_t weight_bytes() const { return weight_bytes_; }
  [[nodiscard]] size_t scratch_bytes() const;

 private:
  struct Loaded;

  EngineOptions options_;
  int step_tokens_;
  std::shared_ptr<ExpertStream> experts_;
  ThreadPool& pool_;
  std::map<size_t, Reservation> scratch_;  // by bytes, so that like nodes share theirs
  size_t weight_bytes_ = 0;
};

}  // namespace hone::cpu
