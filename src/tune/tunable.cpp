#include "tune/tunable.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace hone {

std::vector<Settings> Tunable::candidates(Workload workload) const {
  std::vector<Settings> all(1);
  for (auto& [knob, values] : choices(workload)) {
    values.erase(std::remove(values.begin() + 1, values.end(), values[0]), values.end());
    for (Settings settings : std::exchange(all, {})) {
      for (const int value : values) {
        settings[knob] = value;
        all.push_back(settings);
      }
    }
  }
  std::erase_if(all, [this](const Settings& settings) { return !fits(settings); });
  return all;
}

Settings Tunable::defaults(Workload workload) const {
  Settings wanted;
  for (const auto& [knob, values] : choices(workload)) wanted[knob] = values.front();
  if (fits(wanted)) return wanted;
  const std::vector<Settings> all = candidates(workload);
  if (all.empty()) fail("the kernels cannot compute \"{}\" within this device's limits", description());
  return nearest(all, wanted);
}

}  // namespace hone
