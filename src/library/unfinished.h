// Downloads that have left files in the hub's cache, but no whole model: those that were stopped, failed or refused.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "library/hub.h"

namespace hone {

struct UnfinishedDownload {
  std::string name;    // as it was last asked for
  uint64_t bytes = 0;  // that deleting it frees
  uint64_t total = 0;  // of the files that it had set out to fetch
};

std::vector<UnfinishedDownload> unfinished_downloads();

// Deletes the files that no whole model needs. Throws if one is being downloaded.
void remove_unfinished_download(std::string_view name);

// Keeps a download among those until `finish`.
class DownloadRecord {
 public:
  // `weights` names the file that tells the model from the others of its repository.
  DownloadRecord(std::string_view name, const Revision& revision, std::string_view weights);

  // Before these files are fetched.
  void add(std::span<const std::string> files) const;
  void finish() const;

 private:
  std::string name_;
  const Revision& revision_;
  std::filesystem::path path_;
};

}  // namespace hone
