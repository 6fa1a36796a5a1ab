// NVRTC as a program, so that its crashes are not Hone's.
//   hone-nvrtc LIBRARY            prints its version's two numbers, then the architectures that it knows
//   hone-nvrtc LIBRARY OPTION...  compiles standard input to standard output, and logs to standard error

#include <fmt/ranges.h>

#include <iostream>
#include <iterator>
#include <span>
#include <vector>

#include "base/console.h"
#include "base/shared_library.h"
#include "device/cuda/api.h"

namespace hone::gpu::cuda {
namespace {

struct Functions {
  DynamicLibrary library;
  HONE_NVRTC_FUNCTIONS(HONE_CUDA_MEMBER)
};

void check(Result result) {
  if (result != kSuccess) fail("NVRTC failed with error {}; free some memory, or install it again", result);
}

std::string read(Program program, Result (*get_size)(Program, size_t*), Result (*get)(Program, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  if (size != 0) check(get(program, bytes.data()));
  return bytes;
}

void describe(const Functions& call) {
  int major = 0;
  int minor = 0;
  int count = 0;
  check(call.nvrtcVersion(&major, &minor));
  check(call.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> architectures(count);
  check(call.nvrtcGetSupportedArchs(architectures.data()));
  std::cout << fmt::format("{} {} {}\n", major, minor, fmt::join(architectures, " "));
}

// NVRTC opens its companion by name alone, which finds it in NVRTC's folder only if it is loaded already.
void preload_builtins(const Functions& call) {
  int major = 0;
  int minor = 0;
  check(call.nvrtcVersion(&major, &minor));
  const std::filesystem::path& path = call.library.name();
  DynamicLibrary::open(path.parent_path() / (path.extension() == ".dll"
                                                 ? fmt::format("nvrtc-builtins64_{}{}.dll", major, minor)
                                                 : fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)));
}

bool compile(const Functions& call, std::span<char*> options) {
  preload_builtins(call);
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  Program program = nullptr;
  check(call.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const Result result = call.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  const std::string log = read(program, call.nvrtcGetProgramLogSize, call.nvrtcGetProgramLog);
  std::cerr << log.substr(0, log.find('\0'));
  if (result == kSuccess) {
    const std::string cubin = read(program, call.nvrtcGetCUBINSize, call.nvrtcGetCUBIN);  // empty for compute_NN
    std::cout << (cubin.empty() ? read(program, call.nvrtcGetPTXSize, call.nvrtcGetPTX) : cubin);
  }
  call.nvrtcDestroyProgram(&program);
  return result == kSuccess;
}

bool run(std::span<char*> arguments) {
  if (arguments.empty()) fail("usage: hone-nvrtc LIBRARY [OPTION...]");
  const auto library = DynamicLibrary::open(arguments[0]);
  if (!library) fail("cannot open {}", arguments[0]);
  const Functions call{*library};
  if (arguments.size() > 1) return compile(call, arguments.subspan(1));
  describe(call);
  return true;
}

}  // namespace
}  // namespace hone::gpu::cuda

int main(int count, char** arguments) try {
  hone::prepare_console();
  std::ios::sync_with_stdio(false);
  return hone::gpu::cuda::run(std::span(arguments, count).subspan(1)) && std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
