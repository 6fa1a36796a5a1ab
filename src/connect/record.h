#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "connect/agent.h"
#include "connect/document.h"

namespace hone {

// A file at one moment.
struct Contents {
  std::optional<std::string> text;                    // unset: there is no file
  std::optional<std::filesystem::perms> permissions;  // unset: whichever it has
};

// What connecting did to one file.
struct Edit {
  std::string path;
  Contents before;
  std::string after;
  std::vector<Change> changes;
};

// The edits that an agent's files may hold, oldest first. A file has several if a `connect` was cut short.
using Record = std::vector<Edit>;

std::filesystem::path record_path(const Agent& agent);
Record read_record(const Agent& agent);
// An empty record has no file.
void write_record(const Agent& agent, const Record& record);

}  // namespace hone
