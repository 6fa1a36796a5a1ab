#include "tune/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace hone {

std::string_view name_of(Workload workload) {
  constexpr PerWorkload<std::string_view> kNames{
      {"one", "few", "batch", "chunk", "one, deep", "few, deep", "chunk, deep"}};
  return kNames[workload];
}

std::string describe(const Settings& settings) {
  constexpr std::array<std::string_view, kKnobs> kNames{"panels", "tile",    "vectors", "unroll", "prefetch",
                                                        "split",  "threads", "stages",  "block"};
  std::string text;
  for (int knob = 0; knob < kKnobs; ++knob) {
    const int value = settings.values[knob];
    if (value != 0) text += fmt::format("{}{}={}", text.empty() ? "" : " ", kNames[knob], value);
  }
  return text;
}

std::string describe(const StepSettings& settings) {
  const auto threads = [](int count) { return count > 0 ? std::to_string(count) : "all"; };
  return fmt::format("decode_threads={} prefill_threads={} chunk={} fuse={} expand={}",
                     threads(settings.decode_threads), threads(settings.prefill_threads), settings.chunk, settings.fuse,
                     settings.expand);
}

std::string describe(const GpuStepSettings& settings) {
  const auto or_auto = [](int value) { return value == 0 ? "auto" : std::to_string(value); };
  return fmt::format("chain={} fuse={} bits={}", or_auto(settings.chain), settings.fuse, or_auto(settings.bits));
}

Settings nearest(const std::vector<Settings>& candidates, const Settings& wanted) {
  return std::ranges::min(candidates, {}, [&](const Settings& candidate) {
    double distance = candidate[Knob::panels] == wanted[Knob::panels] ? 0 : 1000;
    for (int knob = 0; knob < kKnobs; ++knob) {
      distance += std::abs(std::log1p(candidate.values[knob]) - std::log1p(wanted.values[knob]));
    }
    return distance;
  });
}

}  // namespace hone
