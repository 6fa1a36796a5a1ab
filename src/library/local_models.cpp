#include "library/local_models.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/folders.h"
#include "format/names.h"
#include "library/catalogue.h"
#include "library/created_models.h"
#include "library/facts.h"
#include "library/hub_cache.h"
#include "text/characters.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Holds one name.
fs::path default_model_file() { return data_folder() / "default-model"; }

bool runs(const LocalModel& model) try {
  facts_of(model.path);
  return true;
} catch (const Error&) {
  return false;
}

// As Ollama's clients write it, a name may have "hf.co/" before it or ":latest" after it.
std::string plain(std::string_view name) {
  std::string text = lower_case(name);
  if (text.starts_with("hf.co/")) text.erase(0, text.find('/') + 1);
  if (text.ends_with(":latest")) text.erase(text.rfind(':'));
  return text;
}

std::optional<LocalModel> find_among(const std::vector<LocalModel>& models, std::string_view name) {
  const std::string exact = lower_case(name);
  auto found = std::ranges::find_if(models, [&](const LocalModel& model) { return lower_case(model.name) == exact; });
  if (found == models.end())
    found = std::ranges::find_if(models, [&](const LocalModel& model) { return model.answers_to(name); });
  return found == models.end() ? std::nullopt : std::optional(*found);
}

std::string chosen_default() {
  std::error_code ignored;
  const std::string text = fs::exists(default_model_file(), ignored) ? plain_text(read_file(default_model_file())) : "";
  return text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace

bool LocalModel::answers_to(std::string_view other) const {
  const auto is_meant = [loose = plain(other)](const std::string& own) { return plain(own) == loose; };
  return is_meant(name) || std::ranges::any_of(aliases, is_meant);
}

std::string_view title_of(LocalModel::Source source) {
  constexpr std::string_view kTitles[] = {"Hone",      "Hugging Face", "LM Studio",    "Ollama",
                                          "llama.cpp", "Hone",         "--models-dir", "--model-file"};
  return kTitles[static_cast<int>(source)];
}

std::vector<LocalModel> all_local_models() {
  std::vector<LocalModel> models;
  std::set<std::string> seen;
  for (LocalModel& model : scan_stores()) {
    if (seen.insert(lower_case(model.name)).second) models.push_back(std::move(model));
  }
  std::ranges::sort(models, {}, [](const LocalModel& model) { return lower_case(model.name); });
  return models;
}

std::vector<LocalModel> local_models() {
  std::vector<LocalModel> models = all_local_models();
  std::erase_if(models, std::not_fn(runs));
  return models;
}

std::optional<LocalModel> find_local_model(std::string_view name) { return find_among(all_local_models(), name); }

LocalModel local_model(std::string_view name) {
  if (std::optional<LocalModel> model = find_local_model(name)) return std::move(*model);
  throw InvalidRequest("model", fmt::format("there is no model {} here; 'hone models' lists them", name));
}

Draft catalogue_draft(const fs::path& path) {
  const std::vector<LocalModel> models = all_local_models();
  const auto model = std::ranges::find(models, path, &LocalModel::path);
  const CatalogueModel* entry = model != models.end() ? find_in_catalogue(model->name) : nullptr;
  if (entry == nullptr || entry->draft.empty()) return {};
  const auto is_draft = [&](const LocalModel& other) { return other.name.starts_with(entry->draft + ":"); };
  const auto draft = std::ranges::find_if(models, is_draft);
  return draft != models.end() ? Draft{.model = draft->path, .required = false} : Draft{};
}

size_t remove_model(std::string_view name) {
  const LocalModel meant = local_model(name);
  if (!meant.removable()) {
    throw InvalidRequest("model",
                         fmt::format("Hone did not download the model {}; {}", meant.name,
                                     meant.source >= LocalModel::Source::folder
                                         ? "delete " + meant.path.string()
                                         : fmt::format("remove it with {}'s own tools", title_of(meant.source))));
  }
  if (meant.source == LocalModel::Source::created) return remove_created_model(meant.path);
  const Hub hub;
  size_t freed = 0;
  const std::vector<LocalModel> all = scan_stores();
  // A repository's models share a projector.
  const auto is_anothers = [&](const fs::path& file) {
    const auto same = [&](const fs::path& other) { return other.filename() == file.filename(); };
    return std::ranges::any_of(all, [&](const LocalModel& other) {
      return other.name != meant.name && other.repository == meant.repository && std::ranges::any_of(other.files, same);
    });
  };
  for (LocalModel revision : all) {
    if (revision.name != meant.name || revision.source != meant.source) continue;
    std::erase_if(revision.files, is_anothers);
    freed += HubCache(hub, revision.repository).remove(revision.files);
  }
  return freed;
}

std::optional<LocalModel> default_model(Abilities::Task task) {
  std::vector<LocalModel> models = all_local_models();
  const bool chat = task == Abilities::Task::generation;
  if (std::optional<LocalModel> chosen = find_among(models, chosen_default()); chosen && chat) return chosen;
  std::ranges::sort(models, {}, [chat](const LocalModel& model) {
    const CatalogueModel* entry = find_in_catalogue(model.name);
    return std::tuple(chat && entry != nullptr && !entry->can("completion"),
                      entry != nullptr ? entry - catalogue().data() : std::ssize(catalogue()),
                      -model.modified.time_since_epoch(), model.source == LocalModel::Source::created, model.name);
  });
  const auto found = std::ranges::find_if(
      models, [&](const LocalModel& model) { return runs(model) && facts_of(model.path).abilities.task == task; });
  return found == models.end() ? std::nullopt : std::optional(*found);
}

std::optional<LocalModel> chosen_default_model() { return find_local_model(chosen_default()); }

void keep_default_model() {
  const std::optional<LocalModel> model = default_model();
  if (model && !chosen_default_model()) choose_default_model(model->name);
}

void choose_default_model(std::string_view name) {
  const LocalModel model = local_model(name);
  if (facts_of(model.path).abilities.task != Abilities::Task::generation)
    throw InvalidRequest("model", fmt::format("{} does not write text, so it cannot be the default", model.name));
  replace_file(default_model_file(), model.name + "\n");
}

}  // namespace hone
