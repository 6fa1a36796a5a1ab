#include "server/app/expected.h"

#include <algorithm>

#include "graph/budget.h"

namespace hone::app {

Json expected_of(const ModelFacts& facts, const std::filesystem::path& path, const EngineOptions& options,
                 const MemoryPlan& plan) {
  const MemoryPlan cleared = plan.cleared_for(path, facts, options);
  const size_t room = cleared.room_for(facts, options);
  Machine machine = measure_machine(options);
  machine.hardware.host_bytes = std::max<size_t>(room, 1);
  ModelFacts asked = facts;
  asked.context = wanted_context(facts, options);
  const Fit fit = fit_of(asked, machine);

  const std::optional<int> known = cleared.context_for(facts, options);
  const int context = known.value_or(fit.context);
  const int before_streaming = std::min(asked.context, kContextBeforeStreaming);
  const bool streams = facts.expert_bytes > 0 && context < before_streaming &&
                       facts.memory_for(before_streaming, options.cache) - facts.expert_bytes < room;
  const int least = streams ? before_streaming : fit.context > 0 ? context : 0;
  return {{"fits", least > 0},
          {"context", least},
          {"wanted_context", asked.context},
          {"estimated", !known},
          {"streams", streams},
          {"decode_per_s", streams ? 0 : fit.decode_per_s},
          {"model_bytes", facts.memory_for(0, options.cache)},
          {"cache_bytes", facts.bytes_of_positions(least, options.cache)},
          {"wanted_cache_bytes", facts.bytes_of_positions(asked.context, options.cache)},
          {"room_bytes", room}};
}

EngineOptions general_options(const ModelHost& host, const ModelFacts& facts) {
  EngineOptions options = host.options().engine;
  options.context = std::min(options.context, facts.context);
  return options;
}

}  // namespace hone::app
