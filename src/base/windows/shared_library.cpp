#include "base/shared_library.h"

#include <chrono>

#include "base/files.h"
#include "base/windows/calls.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// A loaded library's file cannot be deleted, so a Hone that is killed leaves its own for the next to clear away.
const fs::path& kernels_folder() {
  static const fs::path folder = [] {
    fs::path path = fs::temp_directory_path() / "hone-kernels";
    const auto stale = fs::file_time_type::clock::now() - std::chrono::hours(1);
    std::error_code ignored;
    for (const fs::directory_entry& file : fs::directory_iterator(path, ignored)) {
      if (file.last_write_time(ignored) < stale) DeleteFileW(file.path().c_str());
    }
    return path;
  }();
  return folder;
}

HMODULE module(void* handle) { return static_cast<HMODULE>(handle); }

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name, std::string_view image) : DynamicLibrary(name) {
  const fs::path path = unique_name(kernels_folder() / "kernel", ".dll");
  AppendFile(path).append(image);
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, nullptr);  // an error, and no dialogue
  handle_ = LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (handle_ != nullptr) return;
  const std::string cause = std::system_category().message(static_cast<int>(GetLastError()));
  DeleteFileW(path.c_str());
  fail("cannot load the kernel {}: {}; Hone must be allowed to run new code", name, cause);
}

SharedLibrary::~SharedLibrary() {
  const fs::path path = module_path(module(handle_));
  FreeLibrary(module(handle_));
  if (path.parent_path().filename() == "hone-kernels") DeleteFileW(path.c_str());
}

// Never from the current folder, which may be anybody's.
std::optional<DynamicLibrary> DynamicLibrary::open(const std::filesystem::path& name) {
  const std::filesystem::path path = name.has_parent_path() ? std::filesystem::absolute(name).make_preferred() : name;
  const DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (path.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  void* handle = LoadLibraryExW(path.c_str(), nullptr, places);
  if (handle == nullptr) return std::nullopt;
  return DynamicLibrary(name, handle);
}

void* DynamicLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(module(handle_), name));
}

}  // namespace hone
