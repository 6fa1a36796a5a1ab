#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/files.h"
#include "base/temporary_folder.h"

namespace hone {

// Only a file's signature can be checked, so the image must be in one. It is not needed once it is mapped.
SharedLibrary::SharedLibrary(const std::string& name, std::string_view image) : DynamicLibrary(name) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "kernel.dylib";
  AppendFile(path).append(image);
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    fail("cannot load the kernel {}: {}; a signed Hone needs the entitlement that turns off library validation", name,
         dlerror());
  }
}

}  // namespace hone
