#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "format/model_files.h"
#include "library/hub.h"
#include "library/resolve.h"

namespace hone {

// Puts a model that is still on a server through the checks of loading, for which only its headers are fetched.
// Throws as loading would. `folder` already holds a safetensors model's configuration and tokenizer; a GGUF has none.
// The result has the tensors' shapes and types, but not their values.
ModelFiles preflight(const FileSource& source, std::span<const HubFile> shards,
                     const std::optional<std::filesystem::path>& folder, const OnProgress& progress);

}  // namespace hone
