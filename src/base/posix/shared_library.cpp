#include "base/shared_library.h"

#include <dlfcn.h>

namespace hone {

SharedLibrary::~SharedLibrary() { dlclose(handle_); }

std::optional<DynamicLibrary> DynamicLibrary::open(const std::filesystem::path& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
  return DynamicLibrary(name, handle);
}

void* DynamicLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

}  // namespace hone
