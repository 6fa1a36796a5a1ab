#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/request_defaults.h"
#include "hone/engine.h"
#include "library/resolve.h"

namespace hone {

// All that flags and settings say of one model.
struct ModelSetup {
  EngineOptions options;
  RequestDefaults defaults;
  std::string draft;  // a model, as typed. Empty: the catalogue's, if it is here
  bool draft_required = true;
  std::vector<std::string> tune_options;  // for `hone tune`, which runs while the machine is idle. Empty: never

  // Loads the model, with its draft model, which may have to be downloaded.
  [[nodiscard]] Engine open(const std::filesystem::path& path, const OnProgress& progress) const;
};

}  // namespace hone
