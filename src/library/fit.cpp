#include "library/fit.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/memory.h"
#include "base/numbers.h"
#include "format/names.h"
#include "library/facts.h"
#include "library/local_models.h"
#include "place/load.h"

namespace hone {
namespace {

using Edition = CatalogueModel::Edition;

// What decode reaches of the limits, and what a layer's small operators and waits add: see bench/predict.py.
constexpr double kShareOfReadRate = 0.85;
constexpr double kShareOfMultiplyRate = 0.25;
constexpr double kSecondsALayer = 35e-6;

// The planner's estimate, with the model taken as equal layers. Nothing unless it would use a GPU.
std::optional<Fit> fit_on_gpus(const ModelFacts& facts, const Machine& machine) {
  if (!machine.with_gpus) return std::nullopt;
  const CacheType cache = machine.options.cache;
  const size_t count = size_t{2} * std::max(facts.layers, 1);
  const auto cost = [&](double bytes) {
    return Cost{.bytes = bytes / double(count),
                .integer_macs = facts.multiplies * bytes / facts.read_bytes / double(count)};
  };
  const place::Segment segment{.dense_bytes = (facts.weight_bytes - facts.expert_bytes) / count,
                               .expert_bytes = facts.expert_bytes / count,
                               .page_bytes = facts.bytes_of_positions(kPageTokens, cache) / count,
                               .recurrent_bytes = facts.recurrent_bytes / count,
                               .dense = cost(facts.read_bytes - facts.expert_read_bytes),
                               .experts = cost(facts.expert_read_bytes),
                               .window_bytes = facts.window_bytes(cache) / count};
  const int least = std::min(kUsefulContext, facts.context);
  const place::Demand demand{.segments = {count, segment},
                             .scratch_bytes = facts.scratch_bytes,
                             .context = facts.context,
                             .least_context = least};
  const std::optional<place::Placement> placement = place::plan(demand, *machine.with_gpus);
  if (!placement || !placement->stages.back().gpu) return std::nullopt;
  const place::Placement first = place::plan_for_now(demand, *machine.with_gpus, *placement, place::kFirstContext);
  return Fit{placement->context >= least, facts.memory_for(0, cache), placement->context, first.decode_per_s()};
}

Fit fit_of(const ModelFacts& facts, const Machine& machine) {
  if (const std::optional<Fit> fit = fit_on_gpus(facts, machine)) return *fit;
  const double bytes = facts.read_bytes + 2 * static_cast<double>(facts.recurrent_bytes);
  const double seconds = std::max(bytes / (kShareOfReadRate * machine.read_rate),
                                  facts.multiplies / (kShareOfMultiplyRate * machine.multiply_rate));
  const int context = facts.context_in(machine.memory, machine.options.cache);
  return {.fits = context >= std::min(kUsefulContext, facts.context),
          .bytes = facts.memory_for(0, machine.options.cache),
          .context = context,
          .decode_per_s = 1 / (seconds + kSecondsALayer * facts.layers)};
}

// Of all memory and not of what is free, so that the choice is the same every day.
const CatalogueModel& recommended(const EngineOptions& options) {
  const size_t memory = options.memory != 0 ? options.memory : system_memory().total;
  return *std::ranges::find_if(catalogue(), [&](const CatalogueModel& model) {
    return model.recommended_from && memory >= *model.recommended_from;
  });
}

Offer offer_of(const CatalogueModel& model, const Machine& machine, const std::vector<LocalModel>& here) {
  std::vector<Offer> editions;
  for (const Edition& edition : model.editions) {
    Offer offer{&model,
                model.name_with(edition.quant),
                edition.quant,
                edition.bytes,
                fit_of(facts_of(model, edition), machine),
                &model == &recommended(machine.options)};
    offer.here = std::ranges::any_of(
        here, [&](const LocalModel& local) { return lower_case(local.name) == lower_case(offer.name); });
    editions.push_back(std::move(offer));
  }
  return std::ranges::max(editions, {}, [](const Offer& offer) { return std::pair(offer.here, offer.fit.fits); });
}

}  // namespace

size_t memory_for_models(const EngineOptions& options) {
  const size_t total = system_memory().total;
  return options.memory != 0 ? options.memory : total - std::min(total / 4, 6 * kGiB);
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
    place::Hardware hardware = place::survey(options);
    hardware.cpu = place::measure_cpu(options.threads);
    measured.emplace(key, std::move(hardware));
  }
  auto hardware = std::make_shared<place::Hardware>(measured.at(key));
  hardware->host_bytes = memory_for_models(options);
  return {hardware->host_bytes, hardware->cpu->bytes, hardware->cpu->integer_macs, options,
          hardware->gpus.empty() ? nullptr : hardware};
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
  return {facts.family, facts.quant, facts.parameters, facts.context, fit_of(facts, machine)};
}

}  // namespace hone
