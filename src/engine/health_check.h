#pragma once

#include <optional>
#include <string>

#include "engine/sequence.h"
#include "graph/runner.h"

namespace hone {

// Tells a request's own failure from a model that can answer none, by running a short step of its own. So no client
// can make an engine look unhealthy, and one that gets no more requests is still seen to recover. For one thread.
class HealthCheck {
 public:
  explicit HealthCheck(Runner& runner) : runner_(runner) {}

  // These may run a step. Only `retry` throws, and only gpu::Lost.
  void observe(const Sequence& finished);
  void retry();

  // Why the model cannot answer, if it cannot.
  [[nodiscard]] const std::optional<std::string>& fault() const { return fault_; }

 private:
  void probe();

  Runner& runner_;
  int failures_ = 0;  // in a row
  std::optional<std::string> fault_;
  bool lost_ = false;  // in the latest probe
};

}  // namespace hone
