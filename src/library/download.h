#pragma once

#include <filesystem>
#include <string>

#include "library/hub.h"
#include "library/resolve.h"

namespace hone {

// Whether the file at `path` has the size and the hash that the hub gave.
bool is_intact(const std::filesystem::path& path, const HubFile& file, const OnProgress& progress);

// Completes `partial`, from wherever an earlier try left it, and checks its hash. The caller holds its lock.
void download(const FileSource& source, const HubFile& file, const std::filesystem::path& partial,
              const OnProgress& progress);

// Extends `start`, which holds the file's first bytes, to `length` of them. No hash can check those.
void download_start(const FileSource& source, const HubFile& file, uint64_t length, std::string& start,
                    const OnProgress& progress);

}  // namespace hone
