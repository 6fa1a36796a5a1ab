#include "device/cuda/nvrtc_search.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

namespace hone::gpu::cuda {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;
using Patterns = std::vector<const char*>;  // relative paths, in which a name may end in *

// A folder below the one that a variable names, or below the root if there is no variable.
struct Below {
  const char* variable;
  const char* pattern = "";
};

// Where one system keeps things. A prefix is the folder of a toolkit, of Python or of an environment.
struct Conventions {
  Patterns libraries;  // newest first
  char list_separator;
  const char* programs;  // the folder of a prefix that PATH would name
  std::vector<Below> prefixes;
  Patterns library_folders;  // of a prefix
  Patterns site_packages;    // of a prefix
  Patterns wheel_folders;    // of site-packages
};

Conventions linux_conventions() {
  return {.libraries = {"libnvrtc.so.13", "libnvrtc.so.12"},
          .list_separator = ':',
          .programs = "bin",
          .prefixes = {{nullptr, "usr/local/cuda"},
                       {nullptr, "usr/local/cuda-*"},
                       {nullptr, "opt/cuda"},
                       {"PYTHONUSERBASE"},
                       {"HOME", ".local"},
                       {"HOME", ".pyenv/versions/3*"},
                       {nullptr, "usr/local"},
                       {nullptr, "usr"}},
          .library_folders = {"lib64", "lib"},
          .site_packages = {"lib/python3*/site-packages", "lib64/python3*/site-packages", "lib/python3*/dist-packages"},
          .wheel_folders = {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"}};
}

Conventions windows_conventions() {
  return {
      .libraries = {"nvrtc64_130_0.dll", "nvrtc64_120_0.dll"},
      .list_separator = ';',
      .programs = "Scripts",
      .prefixes = {{"ProgramFiles", "NVIDIA GPU Computing Toolkit/CUDA/v*"},
                   {"PYTHONUSERBASE", "Python3*"},
                   {"APPDATA", "Python/Python3*"},
                   {"LOCALAPPDATA", "Programs/Python/Python3*"},
                   {"LOCALAPPDATA", "Python/pythoncore-3*"},
                   {"LOCALAPPDATA", "Packages/PythonSoftwareFoundation.Python.3*/LocalCache/local-packages/Python3*"},
                   {"ProgramFiles", "Python3*"}},
      .library_folders = {"", "bin/x64", "bin", "Library/bin/x64", "Library/bin"},
      .site_packages = {"Lib/site-packages", "site-packages"},
      .wheel_folders = {"nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/bin", "torch/lib"}};
}

// The entries of `folder` whose names start so, with the highest version first.
Paths entries_starting(const fs::path& folder, std::string_view start) {
  Paths entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(start)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries, std::greater(),
                    [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return entries;
}

// Adds what exists of `folder / pattern`.
void add_matches(Paths& found, const fs::path& folder, const fs::path& pattern) {
  std::error_code error;
  if (!fs::exists(folder, error)) return;
  if (pattern.empty()) return found.push_back(folder);
  const std::string name = pattern.begin()->string();
  fs::path rest;
  for (auto part = std::next(pattern.begin()); part != pattern.end(); ++part) rest /= *part;
  const Paths next =
      name.ends_with('*') ? entries_starting(folder, name.substr(0, name.size() - 1)) : Paths{folder / name};
  for (const fs::path& path : next) add_matches(found, path, rest);
}

Paths matches(const Paths& folders, const Patterns& patterns) {
  Paths found;
  for (const fs::path& folder : folders) {
    for (const char* pattern : patterns) add_matches(found, folder, pattern);
  }
  return found;
}

void append(Paths& to, const Paths& more) { to.insert(to.end(), more.begin(), more.end()); }

class Search {
 public:
  explicit Search(const SearchScope& scope)
      : scope_(scope), usual_(scope.format == BinaryFormat::pe ? windows_conventions() : linux_conventions()) {}

  [[nodiscard]] Paths libraries() const {
    Paths found = matches({scope_.installation / "lib"}, usual_.libraries);
    found.insert(found.end(), usual_.libraries.begin(), usual_.libraries.end());
    for (const fs::path& library : matches(folders(), usual_.libraries)) {
      std::error_code error;
      const auto same = [&](const fs::path& other) {
        return other.is_absolute() && fs::equivalent(other, library, error);
      };
      if (std::ranges::none_of(found, same)) found.push_back(library);
    }
    return found;
  }

 private:
  [[nodiscard]] Paths folders() const {
    Paths found;
    for (const fs::path& prefix : prefixes()) {
      append(found, matches({prefix}, usual_.library_folders));
      append(found, matches(matches({prefix}, usual_.site_packages), usual_.wheel_folders));
    }
    append(found, matches(listed_in("PYTHONPATH"), usual_.wheel_folders));
    return found;
  }

  // Those that the user chose come first.
  [[nodiscard]] Paths prefixes() const {
    Paths found;
    for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) append(found, listed_in(name));
    found.push_back(scope_.installation);
    for (const fs::path& folder : listed_in("PATH")) {
      found.push_back(folder.filename() == usual_.programs ? folder.parent_path() : folder);
    }
    for (const auto& [name, pattern] : usual_.prefixes) {
      append(found, matches(name == nullptr ? Paths{scope_.root} : listed_in(name), {pattern}));
    }
    return found;
  }

  // A relative path would start from the current folder, which may be anybody's.
  [[nodiscard]] Paths listed_in(const char* name) const {
    Paths found;
    const std::string list = scope_.variable(name).value_or("");
    for (const auto entry : std::views::split(list, usual_.list_separator)) {
      std::string text(entry.begin(), entry.end());
      std::erase(text, '"');  // Windows allows them in PATH
      const fs::path path = text;
      if (path.is_absolute()) found.push_back(path.has_filename() ? path : path.parent_path());
    }
    return found;
  }

  const SearchScope& scope_;
  Conventions usual_;
};

}  // namespace

std::vector<fs::path> find_nvrtc(const SearchScope& scope) { return Search(scope).libraries(); }

}  // namespace hone::gpu::cuda
