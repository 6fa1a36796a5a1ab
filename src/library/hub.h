#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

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

  [[nodiscard]] std::vector<std::string> names() const;  // sorted
  // Throws if it lacks one.
  [[nodiscard]] std::vector<HubFile> named(std::span<const std::string> names) const;
};

// What a search finds.
struct HubRepository {
  std::string name;
  uint64_t downloads = 0;  // in the last 30 days
  uint64_t likes = 0;
};

// For private and gated models.
struct HubToken {
  enum class Source {
    none,
    variable,
    hone,
    login
  };  // HF_TOKEN, save_hub_token, `hf auth login`: the first that has one

  Source source = Source::none;
  std::string text;
};

// An empty one is removed.
void save_hub_token(const std::string& token);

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

  [[nodiscard]] HubToken token() const;

  // The repositories of GGUF files whose names have these words, the most downloaded first.
  [[nodiscard]] std::vector<HubRepository> search(std::string_view words, const std::function<void()>& pulse) const;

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
  // `repository` is for messages, and empty for a search.
  [[nodiscard]] HttpReply get(const std::string& repository, HttpGet request) const;
  // Also gives the link to the next page.
  [[nodiscard]] std::pair<nlohmann::json, std::string> get_json(const std::string& subject, const std::string& url,
                                                                const std::function<void()>& pulse) const;
  [[nodiscard]] HttpReply get_within_rate_limit(const HttpGet& request) const;
  void pause(std::chrono::seconds wait, const std::function<void()>& pulse) const;

  std::string endpoint_;
  std::filesystem::path home_;
  std::filesystem::path cache_;
  bool offline_ = false;
  mutable std::atomic<std::chrono::steady_clock::time_point> paused_until_{};  // so that connections announce it once
};

}  // namespace hone
