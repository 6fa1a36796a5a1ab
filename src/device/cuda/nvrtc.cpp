#include "device/cuda/nvrtc.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "device/compiler_log.h"

namespace hone::gpu::cuda {
namespace {

// Division and square roots are good to two units in the last place, as in the other GPU languages.
constexpr const char* kOptions[] = {"--std=c++17", "--device-as-default-execution-space", "--prec-div=false",
                                    "--prec-sqrt=false", "--ptxas-options=--verbose"};

void check(Result result) {
  if (result != kSuccess) fail("NVRTC failed with error {}; free some memory, or install it again", result);
}

std::string read(Program program, Result (*get_size)(Program, size_t*), Result (*get)(Program, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

Nvrtc Nvrtc::open(std::span<const std::filesystem::path> candidates, int newest) {
  for (const auto& candidate : candidates) {
    const auto library = SystemLibrary::open(candidate);
    if (!library) continue;
    Nvrtc nvrtc(*library);
    if (nvrtc.major_ > newest) continue;
    // NVRTC opens this by name, which not every build of it can find outside the system's folders.
    SystemLibrary::open(candidate.parent_path() /
                        fmt::format("libnvrtc-builtins.so.{}.{}", nvrtc.major_, nvrtc.minor_));
    return nvrtc;
  }
  fail("NVIDIA's compiler, NVRTC, is missing; install version {} of it or of the CUDA toolkit", std::min(newest, 13));
}

Nvrtc::Nvrtc(SystemLibrary library) : call_{std::move(library)} {
  check(call_.nvrtcVersion(&major_, &minor_));
  int count = 0;
  check(call_.nvrtcGetNumSupportedArchs(&count));
  architectures_.resize(count);
  check(call_.nvrtcGetSupportedArchs(architectures_.data()));
}

Nvrtc::Compiled Nvrtc::compile(std::string_view source, int architecture) const {
  const auto newer = std::ranges::upper_bound(architectures_, architecture);
  if (newer == architectures_.begin()) fail("NVRTC {} no longer compiles for this card; install version 12", major_);
  const bool known = newer[-1] == architecture;
  const std::string target = fmt::format("--gpu-architecture={}_{}", known ? "sm" : "compute", newer[-1]);
  std::vector<const char*> options(std::begin(kOptions), std::end(kOptions));
  options.push_back(target.c_str());

  Program program = nullptr;
  check(call_.nvrtcCreateProgram(&program, std::string(source).c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Program, Result (*)(Program*)> owner(&program, call_.nvrtcDestroyProgram);
  const Result result = call_.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = read(program, call_.nvrtcGetProgramLogSize, call_.nvrtcGetProgramLog);
  log.erase(std::min(log.find('\0'), log.size()));
  if (result != kSuccess) {
    throw CompileError(fmt::format("NVRTC could not compile a kernel: {}", first_error(log)), source, log);
  }
  return {known ? read(program, call_.nvrtcGetCUBINSize, call_.nvrtcGetCUBIN)
                : read(program, call_.nvrtcGetPTXSize, call_.nvrtcGetPTX),
          std::move(log)};
}

std::string Nvrtc::identity() const {
  std::string identity = fmt::format("NVRTC {}.{}", major_, minor_);
  for (const char* option : kOptions) identity += fmt::format(" {}", option);
  return identity;
}

}  // namespace hone::gpu::cuda
