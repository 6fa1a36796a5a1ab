#include "tune/results.h"

#include <fmt/core.h>

#include <algorithm>

namespace hone {
namespace {

// They are stored as their bytes.
static_assert(std::has_unique_object_representations_v<TuningResult>);
static_assert(std::has_unique_object_representations_v<StepResult>);
static_assert(std::has_unique_object_representations_v<GpuStepResult>);

std::string shapes_of(const Graph& graph) {
  std::string text = "step";
  for (const Matrix* m : graph.matrices())
    text += fmt::format(" {} {}x{}x{}", type_info(m->type).name, m->count, m->rows, m->columns);
  return text;
}

}  // namespace

Configuration default_configuration(const Tunable& kernel) {
  Configuration configuration{};
  for (const Workload workload : kernel.workloads()) configuration[workload] = kernel.defaults(workload);
  return configuration;
}

TuningResult TuningResults::read(const Tunable& kernel) const {
  const auto stored = entries_.read_as<TuningResult>(digest(kernel.name(), identity_));
  const auto is_candidate = [&](Workload w) {
    const std::vector<Settings> candidates = kernel.candidates(w);
    return std::ranges::count(candidates, stored->best[w]) > 0 &&
           std::ranges::count(candidates, stored->accepted[w]) > 0;
  };
  if (stored && std::ranges::all_of(kernel.workloads(), is_candidate)) return *stored;
  return {.best = default_configuration(kernel), .accepted = default_configuration(kernel)};
}

void TuningResults::write(const Tunable& kernel, const TuningResult& result) const {
  entries_.write(digest(kernel.name(), identity_), Entries::bytes_of(result));
}

StepResult TuningResults::read(const Graph& graph) const {
  return entries_.read_as<StepResult>(digest(shapes_of(graph), identity_)).value_or(StepResult{});
}

void TuningResults::write(const Graph& graph, const StepResult& result) const {
  entries_.write(digest(shapes_of(graph), identity_), Entries::bytes_of(result));
}

GpuStepResult TuningResults::read_gpu(const Graph& graph) const {
  return entries_.read_as<GpuStepResult>(digest(shapes_of(graph), identity_)).value_or(GpuStepResult{});
}

void TuningResults::write(const Graph& graph, const GpuStepResult& result) const {
  entries_.write(digest(shapes_of(graph), identity_), Entries::bytes_of(result));
}

}  // namespace hone
