#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/files.h"
#include "base/hash.h"

namespace hone {

struct ModelFiles;

// Reads the file only if its digest is not on record under its present stamp. Throws if it changes meanwhile.
Digest contents_digest(const File& file);

// The contents of a model's files: their digest, and whether they still have it. A loaded model goes on reading them,
// for embeddings and streamed experts. Safe from several threads.
class WeightFiles {
 public:
  // Hashes in the background, unless a file's digest is on record under its present stamp.
  explicit WeightFiles(const ModelFiles& files, std::span<const std::shared_ptr<const File>> adapters = {});

  [[nodiscard]] Digest digest() const { return digest_.get(); }
  // Throws ModelChanged while a file's contents are not those that it was opened with. Costs one system call a file,
  // but reads a file again whose stamp has changed: a rename, a link or `touch` does no harm.
  void verify();
  // The same, after the files have been read. What was read may stay in memory, so a failure is then for good.
  void verify_reads();

 private:
  struct Watched {
    std::shared_ptr<const File> file;
    FileStamp stamp;  // when it was last looked at
    Digest contents;  // when it was opened
    bool same = true;

    void refresh();
  };

  std::optional<std::string> find_change();

  std::vector<Watched> watched_;
  std::mutex mutex_;
  std::optional<std::string> spoiled_;  // why
  std::shared_future<Digest> digest_;
  std::jthread hashing_;
};

}  // namespace hone
