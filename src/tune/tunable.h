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

  // Those that it is tuned for. A kernel without choices may have none.
  [[nodiscard]] virtual std::vector<Workload> workloads() const { return {}; }

  // Every combination of its choices that fits.
  [[nodiscard]] std::vector<Settings> candidates(Workload workload) const;
  // The first choices or, if those do not fit, the candidate most like them.
  [[nodiscard]] Settings defaults(Workload workload) const;

 protected:
  // Each knob's values, with the default first. It may come again among the others.
  [[nodiscard]] virtual std::vector<Choices> choices(Workload /*workload*/) const { return {}; }
  [[nodiscard]] virtual bool fits(const Settings& /*settings*/) const { return true; }
  // For messages.
  [[nodiscard]] virtual std::string description() const { return name(); }
};

}  // namespace hone
