#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/names.h"
#include "library/hub_name.h"

namespace hone {

// The files that make up one model.
struct Choice {
  std::vector<std::string> companions;  // the configuration, tokenizer and template of a safetensors model
  std::vector<std::string> weights;     // every shard, or just kSafetensorsIndex if that has the list
  std::string projector;                // the mmproj file that goes with a GGUF model, if there is one

  [[nodiscard]] bool is_gguf() const { return companions.empty(); }
  // What opens the model, once it is in `folder`.
  [[nodiscard]] std::filesystem::path path_in(const std::filesystem::path& folder) const {
    return is_gguf() ? folder / weights[0] : folder;
  }
};

// Picks the model that `name` asks for among a repository's `files`, or throws saying what there is.
// The choice has the files that the model needs, which may not all be there.
Choice choose_model(const HubName& name, std::span<const std::string> files);

// One GGUF model of a repository.
Choice choice_of(const GgufName& model, std::span<const std::string> files);

// What tells a GGUF model from the others of its repository: the end of its name, such as "UD-Q4_K_M".
std::string quant_of(std::string_view stem);

// The files in and below a folder, as a repository would list them, sorted.
std::vector<std::string> files_under(const std::filesystem::path& folder);

// The shards that the choice's index lists, if it has one.
std::vector<std::string> listed_weights(const std::filesystem::path& folder, const Choice& choice);

// Every file of the choice, the weights last. Nothing unless all but its projector are among the folder's `files`.
std::optional<std::vector<std::string>> whole_model(const std::filesystem::path& folder, const Choice& choice,
                                                    std::span<const std::string> files);

}  // namespace hone
