#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/folders.h"
#include "base/system.h"
#include "base/variables.h"

namespace hone::gpu::cuda {

// The system to be searched.
struct SearchScope {
  BinaryFormat format = binary_format();
  std::filesystem::path installation = executable_path().parent_path().parent_path();
  std::filesystem::path root = "/";
  std::function<std::optional<std::string>(const char*)> variable = hone::variable;
};

// The libraries that may be NVRTC, best first: Hone's own; names for the system's loader; then those of CUDA toolkits,
// conda and pip. None depends on the current folder.
std::vector<std::filesystem::path> find_nvrtc(const SearchScope& scope = {});

}  // namespace hone::gpu::cuda
