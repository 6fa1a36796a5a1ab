#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "library/choice.h"

namespace hone {

struct DownloadProgress {
  // waiting: another process is fetching the same file. asking: for a listing or a header, with no figures.
  enum class Stage { waiting, checking, downloading, asking };

  Stage stage = Stage::downloading;
  std::string_view file;
  uint64_t done = 0;  // bytes
  uint64_t total = 0;
  uint64_t all_done = 0;  // likewise, of all the model's files on the hub, once the weights are on their way
  uint64_t all_total = 0;
};

// Called often. What it throws stops the download, which can be resumed.
using OnProgress = std::function<void(const DownloadProgress&)>;

// For a catalogue name, or what HubName parses. An address may also be that of the mirror in use.
std::optional<HubName> hub_name_of(std::string_view name);

// The file or folder that `name` stands for: a path, a local model's name, a catalogue name, org/repo[:quant] on
// Hugging Face, or a name in Ollama's registry. Uses the network only if no program on this machine has the model, and
// downloads no weights that Hone cannot run.
std::filesystem::path resolve_model(std::string_view name, const OnProgress& progress);
// The same, but never takes `name` for a path.
std::filesystem::path download_model(std::string_view name, const OnProgress& progress);

struct Pulled {
  std::filesystem::path path;
  std::string unchecked;  // why a cached model could not be compared with the hub's, if it could not
};

// As resolve_model, but asks the hub for its newest revision, and hashes cached files so as to replace damaged ones.
// A cached model still does when the hub is out of reach.
Pulled pull_model(std::string_view name, const OnProgress& progress);

// The same, but never takes `name` for a path, and looks for owner/name in Ollama's registry before the hub.
Pulled pull_as_ollama(std::string_view name, const OnProgress& progress);

}  // namespace hone
