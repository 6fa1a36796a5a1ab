#pragma once

#include <string>
#include <vector>

#include "graph/cost.h"
#include "tune/settings.h"

namespace hone {

// A kernel as the tuner sees it, on any device.
class Tunable {
 public:
  virtual ~Tunable() = default;

  // Tells it from every other kernel on its device.
  [[nodiscard]] virtual std::string name() const = 0;

  // Those that it is tuned for. A kernel without choices may have none, and then needs nothing below.
  [[nodiscard]] virtual std::vector<Workload> workloads() const { return {}; }
  [[nodiscard]] virtual std::vector<Settings> candidates(Workload /*workload*/) const { return {Settings{}}; }
  [[nodiscard]] virtual Settings defaults(Workload /*workload*/) const { return {}; }
};

}  // namespace hone
