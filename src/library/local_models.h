// The models that are on this machine, whichever program put them there.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/abilities.h"
#include "hone/options.h"

namespace hone {

struct LocalModel {
  enum class Source { hone, hugging_face, lm_studio, ollama, llama_cpp, created, folder, file };

  std::string name;  // unique, in any letter case, and good wherever a MODEL is
  Source source = Source::hone;
  std::string repository;  // org/repo, where it is known
  std::filesystem::path path;
  size_t bytes = 0;
  std::filesystem::file_time_type modified;
  std::vector<std::string> aliases;          // other names that mean it
  std::vector<std::filesystem::path> files;  // the weights last

  [[nodiscard]] bool removable() const { return source == Source::hone || source == Source::created; }
  // Whether a user who writes `other` means it.
  [[nodiscard]] bool answers_to(std::string_view other) const;
};

// Such as "LM Studio".
std::string_view title_of(LocalModel::Source source);

// Those of a family that Hone runs, sorted by name. Reads folders and the start of each model; never the network.
std::vector<LocalModel> local_models();

// The others too.
std::vector<LocalModel> all_local_models();

// Among them all, by name or alias. Never takes `name` for a path, so it is safe for a name from a request.
std::optional<LocalModel> find_local_model(std::string_view name);
// The same, but throws InvalidRequest if there is none.
LocalModel local_model(std::string_view name);

// The draft model that the catalogue pairs with the model at this path, if both are among them. Nothing is downloaded.
Draft catalogue_draft(const std::filesystem::path& path);

// Deletes a model that Hone downloaded or created, and returns the bytes freed. Throws InvalidRequest for any other
// name.
size_t remove_model(std::string_view name);

// The one that the user chose, if it is still here; else the best of the catalogue's; else the newest. Only one
// that does the task counts.
std::optional<LocalModel> default_model(Abilities::Task task = Abilities::Task::generation);
// The first of those alone.
std::optional<LocalModel> chosen_default_model();
// Chooses the one that is the default now, so that a model which comes later does not take its place.
void keep_default_model();

// Lasts across restarts. Throws InvalidRequest unless the model is here, and writes text.
void choose_default_model(std::string_view name);

// Where the user keeps models.
struct ModelPlaces {
  std::vector<std::filesystem::path> folders;  // of GGUF files, and of a model in each folder
  std::vector<std::filesystem::path> files;    // each is one model: a GGUF file or a safetensors folder
};

// From now on, this process asks `places` whenever it looks for models.
void find_models_in(std::function<ModelPlaces()> places);

// Those places, Hone's created models, Hugging Face's cache, LM Studio's, llama.cpp's and then Ollama's. Names may
// repeat. What cannot be read is left out.
std::vector<LocalModel> scan_stores();

// The path that other programs take: of an Ollama model, its GGUF file and not its manifest.
std::filesystem::path weights_path(const LocalModel& model);

}  // namespace hone
