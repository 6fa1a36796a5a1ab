// What a host would answer with, told without loading it.
#include <algorithm>

#include "graph/budget.h"
#include "library/facts.h"
#include "server/host.h"
#include "server/model_names.h"

namespace hone {
namespace {

// A mistake in one model's settings must not hide the others. A request for that model gets the error.
std::optional<ModelSetup> setup_if_valid(const ModelHost& host, const LocalModel& model) try {
  return host.setup_of(model);
} catch (const Error&) {
  return std::nullopt;
}

OfferedModel offer(const LocalModel& model, const EngineOptions& own, const MemoryPlan& plan) {
  const ModelFacts facts = facts_of(model.path);
  const std::optional<int> known = plan.cleared_for(model.path, facts, own).context_for(facts, own);
  int context = wanted_context(facts, own);
  if (const int fitting = facts.context_in(usual_memory(own), own.cache); fitting > 0 && fitting < facts.context)
    context = std::min(context, fitting);
  return {{.name = model.name,
           .family = facts.family,
           .context = known.value_or(context),
           .abilities = facts.abilities,
           .dimensions = facts.dimensions},
          model.path,
          own.chat_template,
          !known};
}

}  // namespace

std::vector<OfferedModel> ModelHost::available() const {
  std::vector<OfferedModel> models;
  const std::vector<HostedModel> in_memory = loaded();
  if (is_fixed()) return {{in_memory[0].info, in_memory[0].path}};

  const std::optional<LocalModel> first = default_model();
  const HostOptions general = options();
  const MemoryPlan plan = memory_plan({});
  for (const LocalModel& model : local_models()) {
    const EngineOptions own =
        setup_if_valid(*this, model).value_or(ModelSetup{{.cache = general.engine.cache}}).options;
    OfferedModel offered = offer(model, own, plan);
    for (const HostedModel& hosted : in_memory) {
      if (hosted.info.name == model.name && !hosted.loading) offered = {hosted.info, model.path, own.chat_template};
    }
    models.insert(first && first->name == model.name ? models.begin() : models.end(), std::move(offered));
  }
  return models;
}

OfferedModel ModelHost::offered(std::string_view name) const {
  const std::vector<OfferedModel> models = available();
  if (is_fixed()) return models.front();
  const std::optional<LocalModel> local = find_local_model(name);
  if (!local && (models.empty() || !stands_for_default(name))) throw UnknownModel(name);
  const auto found =
      std::ranges::find(models, (local ? local : default_model()).value_or(LocalModel()).name, &OfferedModel::name);
  if (found == models.end()) throw UnknownModel(name);
  return *found;
}

std::string ModelHost::name_of(std::string_view name) const {
  for (const HostedModel& model : loaded()) {
    if (LocalModel{.name = model.info.name}.answers_to(name)) return model.info.name;
  }
  return offered(name).name;
}

}  // namespace hone
