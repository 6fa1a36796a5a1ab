// An NVRTC whose image is its target, then its source. Like the real one, it opens its builtins by name alone.
#include <cstring>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace {

constexpr int kArchitectures[] = {ARCHITECTURES};
constexpr int kFailed = 6;

char source[256];
char image[512];
const char* log_text = "";

bool finds_builtins() {
#ifdef _WIN32
  SetErrorMode(SEM_NOGPFAULTERRORBOX);
  return LoadLibraryA(BUILTINS) != nullptr;
#else
  return dlopen(BUILTINS, RTLD_NOW) != nullptr;
#endif
}

template <class T>
int give(T* out, size_t value) {
  *out = static_cast<T>(value);
  return 0;
}

int copy(void* out, const void* from, size_t bytes) {
  std::memcpy(out, from, bytes);
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return give(major, MAJOR) + give(minor, MINOR); }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, sizeof kArchitectures / sizeof(int)); }
int nvrtcGetSupportedArchs(int* architectures) { return copy(architectures, kArchitectures, sizeof kArchitectures); }

int nvrtcCreateProgram(void**, const char* text, const char*, int, const char* const*, const char* const*) {
  return copy(source, text, std::strlen(text) + 1);
}
int nvrtcDestroyProgram(void**) { return 0; }

int nvrtcCompileProgram(void*, int count, const char* const* options) {
  if (!finds_builtins()) return log_text = "error: failed to open " BUILTINS, kFailed;
  if (std::strcmp(source, "crash") == 0) __builtin_trap();
  if (std::strcmp(source, "wrong") == 0) return log_text = "a warning\nan error\nanother error\n", kFailed;
  std::strcat(std::strcpy(image, std::strchr(options[count - 1], '=') + 1), source);
  log_text = "32 registers";
  return 0;
}

int nvrtcGetProgramLogSize(void*, size_t* size) { return give(size, std::strlen(log_text) + 1); }
int nvrtcGetProgramLog(void*, char* out) { return copy(out, log_text, std::strlen(log_text) + 1); }
int nvrtcGetCUBINSize(void*, size_t* size) { return give(size, image[0] == 's' ? std::strlen(image) : 0); }
int nvrtcGetCUBIN(void*, char* out) { return copy(out, image, std::strlen(image)); }
int nvrtcGetPTXSize(void*, size_t* size) { return give(size, std::strlen(image)); }
int nvrtcGetPTX(void*, char* out) { return copy(out, image, std::strlen(image)); }

}  // extern "C"
