#include "tune/results.h"

#include <algorithm>
#include <cstring>

namespace hone {

static_assert(std::has_unique_object_representations_v<TuningResult>, "it is stored as its bytes");

Configuration default_configuration(const Tunable& kernel) {
  Configuration configuration{};
  for (const Workload workload : kernel.workloads()) configuration[workload] = kernel.defaults(workload);
  return configuration;
}

TuningResult TuningResults::read(const Tunable& kernel) const {
  TuningResult result;
  const auto stored = entries_.read(digest(kernel.name(), identity_));
  if (stored && stored->size() == sizeof result) {
    std::memcpy(&result, stored->data(), sizeof result);
    const auto is_candidate = [&](Workload w) { return std::ranges::count(kernel.candidates(w), result.best[w]) > 0; };
    if (std::ranges::all_of(kernel.workloads(), is_candidate)) return result;
  }
  return {.best = default_configuration(kernel)};
}

void TuningResults::write(const Tunable& kernel, const TuningResult& result) const {
  entries_.write(digest(kernel.name(), identity_), {reinterpret_cast<const char*>(&result), sizeof result});
}

}  // namespace hone
