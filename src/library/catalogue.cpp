#include "library/catalogue.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "format/names.h"

namespace hone {
namespace {

constexpr std::string_view kCatalogue =
#include "catalogue.inc"
    ;

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CatalogueModel::Edition, quant, bytes, read_bytes, expert_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CatalogueModel, name, title, summary, licence, repository,
                                                plain_repository, capabilities, projector_bytes, draft,
                                                recommended_from_gib, parameters, active_parameters, experts_used,
                                                layers, context, position_values, recurrent_bytes, window_values,
                                                editions)

std::span<const CatalogueModel> catalogue() {
  static const std::vector<CatalogueModel> models = nlohmann::json::parse(kCatalogue);
  return models;
}

const CatalogueModel* find_in_catalogue(std::string_view name) {
  const std::span<const CatalogueModel> models = catalogue();
  const auto found = std::ranges::find(models, lower_case(name.substr(0, name.find(':'))), &CatalogueModel::name);
  return found == models.end() ? nullptr : &*found;
}

std::optional<std::string> catalogue_hub_name(std::string_view name) {
  const CatalogueModel* model = find_in_catalogue(name);
  if (model == nullptr) return std::nullopt;
  const std::string_view quant = name.substr(std::min(model->name.size() + 1, name.size()));
  return (model->repository + ":").append(quant.empty() || quant == "latest" ? model->editions[0].quant : quant);
}

}  // namespace hone
