#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "library/resolve.h"

// Ollama's registry, or the mirror that HONE_OLLAMA_REGISTRY names. No other host is ever asked.
namespace hone {

// Whether a name is of the kind that only Ollama has, such as "llama3.2:3b". A file's name is not.
bool may_be_in_registry(std::string_view name);

// Returns the manifest. Nothing if the registry has no such model, or is not to be asked. Throws NetworkError if it is
// out of reach.
std::optional<std::filesystem::path> pull_from_registry(std::string_view name, const OnProgress& progress);

}  // namespace hone
