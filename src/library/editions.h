// The models that a repository on the hub offers, before any is downloaded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "library/facts.h"
#include "library/hub.h"
#include "library/resolve.h"

namespace hone {

struct HubEdition {
  std::string name;                 // good wherever a MODEL is
  std::string title;                // the name of its file, or of a safetensors model's repository
  uint64_t bytes = 0;               // of the download
  bool usual = false;               // what the address gets if no more is said
  std::string file;                 // the first of a GGUF model's
  std::optional<ModelFacts> facts;  // estimated
  std::string problem;              // why Hone cannot run the file that stood for it
};

// The smallest first. Of a model's quantisations only one's header is fetched, and the others are scaled from it.
std::vector<HubEdition> editions_of(const Hub& hub, const HubName& name, const OnProgress& progress);

}  // namespace hone
