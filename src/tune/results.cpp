#include "tune/results.h"

#include <algorithm>

namespace hone {

static_assert(std::has_unique_object_representations_v<TuningResult>, "it is stored as its bytes");

Configuration default_configuration(const Tunable& kernel) {
  Configuration configuration{};
  for (const Workload workload : kernel.workloads()) configuration[workload] = kernel.defaults(workload);
  return configuration;
}

TuningResult TuningResults::read(const Tunable& kernel) const {
  const auto stored = entries_.read_as<TuningResult>(digest(kernel.name(), identity_));
  const auto is_candidate = [&](Workload w) { return std::ranges::count(kernel.candidates(w), stored->best[w]) > 0; };
  if (stored && std::ranges::all_of(kernel.workloads(), is_candidate)) return *stored;
  return {.best = default_configuration(kernel)};
}

void TuningResults::write(const Tunable& kernel, const TuningResult& result) const {
  entries_.write(digest(kernel.name(), identity_), Entries::bytes_of(result));
}

}  // namespace hone
