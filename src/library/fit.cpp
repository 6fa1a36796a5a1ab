#include "library/fit.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/numbers.h"
#include "format/names.h"
#include "graph/budget.h"
#include "library/facts.h"
#include "library/local_models.h"
#include "place/load.h"
#include "plan/cost.h"

namespace hone {
namespace {

using Edition = CatalogueModel::Edition;

// Of all memory and not of what is free, so that the choice is the same every day.
const CatalogueModel& recommended(const EngineOptions& options) {
  const size_t memory = options.memory != 0 ? options.memory : system_memory().total;
  return *std::ranges::find_if(
      catalogue(), [&](const CatalogueModel& model) { return memory / kGiB >= model.recommended_from_gib; });
}

Offer offer_of(const CatalogueModel& model, const Machine& machine, const std::vector<LocalModel>& here) {
  std::vector<Offer> editions;
  for (const Edition& edition : model.editions) {
    Offer offer{&model,
                model.name_with(edition.quant),
                edition.quant,
                edition.bytes + model.projector_bytes,
                fit_of(facts_of(model, edition), machine),
                &model == &recommended(machine.options)};
    offer.here = std::ranges::any_of(
        here, [&](const LocalModel& local) { return lower_case(local.name) == lower_case(offer.name); });
    editions.push_back(std::move(offer));
  }
  return std::ranges::max(editions, {}, [](const Offer& offer) { return std::pair(offer.here, offer.fit.fits); });
}

}  // namespace

Fit fit_of(const ModelFacts& facts, const Machine& machine) {
  const place::Hardware& hardware = machine.hardware;
  const CacheType cache = machine.options.cache;
  if (facts.abilities.task != Abilities::Task::generation) {
    const size_t bytes = facts.memory_for(0, cache);
    return {bytes <= hardware.host_bytes, bytes, bytes <= hardware.host_bytes ? facts.context : 0};
  }
  const size_t count = size_t{2} * std::max(facts.layers, 1);
  const auto cost = [&](double bytes) {
    return Cost{.bytes = bytes / double(count),
                .integer_macs = facts.multiplies * bytes / facts.read_bytes / double(count)};
  };
  place::Segment segment{.dense_bytes = (facts.weight_bytes - facts.expert_bytes) / count,
                         .expert_bytes = facts.expert_bytes / count,
                         .page_bytes = facts.bytes_of_positions(kPageTokens, cache) / count,
                         .snapshot_bytes = (facts.recurrent_bytes + facts.window_bytes(cache)) / count,
                         .dense = cost(facts.read_bytes - facts.expert_read_bytes),
                         .experts = cost(facts.expert_read_bytes)};
  segment.dense.bytes += state_traffic({.recurrent_bytes = facts.recurrent_bytes / count}, 0);
  const int least = std::min(kUsefulContext, facts.context);
  const place::Demand demand{.segments = {count, segment},
                             .scratch_bytes = facts.scratch_bytes,
                             .context = facts.context,
                             .least_context = least};
  const auto placement = hardware.gpus.empty() ? std::nullopt : place::plan(demand, hardware);
  const bool on_gpu = placement && placement->stages.back().gpu;
  const int context = on_gpu ? placement->context : facts.context_in(hardware.host_bytes, cache);
  const place::Placement first = on_gpu ? place::plan_for_now(demand, hardware, *placement, place::kFirstContext)
                                        : place::plan_for_cpu(demand, hardware);
  return {context >= least, facts.memory_for(0, cache), context, first.decode_per_s()};
}

std::vector<GpuName> gpus_here(const std::string& devices) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<GpuName>> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(devices)) {
    std::vector<GpuName> gpus;
    for (const place::Card& card : place::without_twins(place::allowed_cards(parse_devices(devices))))
      gpus.push_back({card.label, card.name()});
    known.emplace(devices, std::move(gpus));
  }
  return known.at(devices);
}

size_t free_gpu_bytes(const EngineOptions& options) {
  size_t bytes = 0;
  for (const place::Card& card : place::without_twins(place::allowed_cards(parse_devices(options.device)))) {
    bytes += card.device->free_bytes();
  }
  return bytes;
}

Machine measure_machine(const EngineOptions& options) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, place::Hardware> measured;
  const std::pair key(options.threads, options.device);
  const std::scoped_lock lock(mutex);
  if (!measured.contains(key)) {
    measured.emplace(key, place::Hardware{.gpus = place::survey_gpus(options),
                                          .cpu = place::measure_cpu(options.threads),
                                          .automatic = parse_devices(options.device).automatic});
  }
  Machine machine{measured.at(key), options};
  machine.hardware.host_bytes = usual_memory(options);
  machine.hardware.total_bytes = options.memory;
  return machine;
}

std::vector<Offer> offers(const Machine& machine) {
  const std::vector<LocalModel> here = all_local_models();
  std::vector<Offer> all;
  for (const CatalogueModel& model : catalogue()) all.push_back(offer_of(model, machine, here));
  return all;
}

std::string recommended_model(const EngineOptions& options) {
  const CatalogueModel& model = recommended(options);
  return model.name_with(model.editions[0].quant);
}

ModelDetails inspect_model(const std::filesystem::path& path, const Machine& machine) {
  const ModelFacts facts = facts_of(path);
  return {facts.family, facts.quant, facts.parameters, facts.context, fit_of(facts, machine), facts.abilities};
}

}  // namespace hone
