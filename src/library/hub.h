#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "library/http.h"
#include "library/hub_name.h"

namespace hone {

struct HubFile {
  std::string name;
  uint64_t size = 0;
  std::string hash;  // in hexadecimal: SHA-256 for a large file, else Git's SHA-1 of a blob. Empty if withheld
};

// One commit of a repository. Names, hashes and the commit are all safe to put in a path.
struct Revision {
  std::string repository;
  std::string commit;
  std::map<std::string, HubFile> files;
};

// Where some files are served.
struct FileSource {
  std::string server;  // these two are for messages
  std::string folder;
  std::function<void(const HubFile&, HttpGet)> fetch;  // fills in the request's address
};

// Hugging Face, or a mirror of it, as the variables that its own tools read describe it.
class Hub {
 public:
  Hub();

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
  [[nodiscard]] const std::filesystem::path& cache() const { return cache_; }
  [[nodiscard]] bool offline() const { return offline_; }

  // Both wait out a rate limit, calling `pulse` meanwhile. They throw RateLimited for one that lasts too long.
  [[nodiscard]] Revision list(const HubName& name, const std::function<void()>& pulse) const;
  // Fills in the request's address and token.
  void fetch(const Revision& revision, const HubFile& file, HttpGet request) const;
  // It refers to this and to `revision`.
  [[nodiscard]] FileSource source(const Revision& revision) const {
    return {endpoint_, revision.repository,
            [&](const HubFile& file, HttpGet request) { fetch(revision, file, std::move(request)); }};
  }

 private:
  [[nodiscard]] HttpReply get(const std::string& repository, HttpGet request) const;
  [[nodiscard]] HttpReply get_within_rate_limit(const HttpGet& request) const;
  void pause(std::chrono::seconds wait, const std::function<void()>& pulse) const;

  std::string endpoint_;
  std::filesystem::path home_;
  std::filesystem::path cache_;
  bool offline_ = false;
  mutable std::atomic<std::chrono::steady_clock::time_point> paused_until_{};  // so that connections announce it once
};

}  // namespace hone
