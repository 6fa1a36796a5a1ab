#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "library/hub.h"
#include "library/resolve.h"

namespace hone {

// Whether Hone downloaded this file. It deletes no other.
bool is_ours(const std::filesystem::path& path);

// Those in a repository's folder, complete or not: the main branch's, then the newest first.
std::vector<std::filesystem::path> snapshots_of(const std::filesystem::path& folder);

// One repository's part of the cache that all of Hugging Face's tools share:
//
//   models--ORG--REPO/blobs/HASH
//   models--ORG--REPO/snapshots/COMMIT/NAME, a link to its blob
//   models--ORG--REPO/refs/BRANCH, which holds a commit
//   .locks/models--ORG--REPO/HASH.lock
class HubCache {
 public:
  enum class Trust { size, hash };  // what a file that is already here must show

  HubCache(const Hub& hub, const std::string& repository);

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  // Those that may stand for a branch, tag or commit: for the main branch any, and for another only its own.
  [[nodiscard]] std::vector<std::filesystem::path> snapshots(const std::string& ref) const;

  // As much of the file as is here.
  [[nodiscard]] uint64_t bytes_here(const Revision& revision, const HubFile& file) const;
  // Where it grows until it is complete.
  [[nodiscard]] std::filesystem::path partial(const HubFile& file) const { return blob(file) += ".incomplete"; }
  // Deletes that. Waits while a download holds it, calling `progress` meanwhile.
  void discard_partial(const HubFile& file, const OnProgress& progress) const;

  // What is left to download of these files. Throws if the hub does not offer one, or the disk has no room for all.
  uint64_t require_space(const Revision& revision, std::span<const std::string> names) const;
  // Puts these files in the revision's snapshot, in order. Refuses at once if the disk has no room for them all.
  void add(const Revision& revision, std::span<const std::string> names, Trust trust, const OnProgress& progress) const;
  void set_ref(const std::string& ref, const Revision& revision) const;
  // Deletes those of a snapshot's files that are ours, from every snapshot. Returns the bytes freed.
  [[nodiscard]] size_t remove(std::span<const std::filesystem::path> entries) const;

 private:
  [[nodiscard]] std::filesystem::path blob(const HubFile& file) const { return folder_ / "blobs" / file.hash; }
  [[nodiscard]] std::filesystem::path stored(const Revision& revision, const HubFile& file) const;
  [[nodiscard]] FileLock lock(const HubFile& file, const OnProgress& progress) const;
  void add_file(const Revision& revision, const HubFile& file, Trust trust, const OnProgress& progress) const;

  const Hub& hub_;
  std::filesystem::path folder_;
};

}  // namespace hone
