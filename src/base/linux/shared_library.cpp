#include "base/shared_library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace hone {

SharedLibrary::SharedLibrary(const std::string& name, std::string_view image)
    : DynamicLibrary(name), memory_(memfd_create(name.substr(0, 249).c_str(), MFD_CLOEXEC)) {  // it takes no more
  if (memory_.get() < 0 || write(memory_.get(), image.data(), image.size()) != std::ssize(image)) {
    fail_with_errno("make room for the kernel", name);
  }
  // Not /proc/self, which a debugger would take for its own. The link is right in any PID namespace.
  const auto path = "/proc" / std::filesystem::read_symlink("/proc/self") / "fd" / std::to_string(memory_.get());
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) fail("cannot load the kernel {}: {}; Hone must be allowed to run new code", name, dlerror());
}

}  // namespace hone
