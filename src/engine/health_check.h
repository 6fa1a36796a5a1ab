#pragma once

#include <optional>
#include <string>

#include "engine/sequence.h"
#include "graph/runner.h"

namespace hone {

// After a request fails, runs a short step of its own to see whether the model is at fault. So no client can make the
// engine look unhealthy, and a recovery is noticed without further requests. For one thread.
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
