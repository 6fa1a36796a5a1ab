#pragma once

#include <filesystem>

namespace hone {

// A new folder that only this user can open. It goes, with its contents, when this does.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(std::filesystem::path parent = {});  // by default, the system's
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace hone
