#include "device/cuda/nvrtc.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "base/process.h"
#include "device/compiler_log.h"
#include "device/cpu/compiler.h"

namespace hone::gpu::cuda {
namespace {

constexpr std::chrono::seconds kTimeout{300};

// Division and square roots are good to two units in the last place, as in the other GPU languages.
constexpr const char* kOptions[] = {"--std=c++17", "--device-as-default-execution-space", "--prec-div=false",
                                    "--prec-sqrt=false", "--ptxas-options=--verbose"};

// nvrtc_main.cpp says what follows these words.
std::vector<std::string> command_for(const std::filesystem::path& library) {
  const std::filesystem::path program = tools_folder() / program_file("hone-nvrtc");
  if (!std::filesystem::exists(program)) {
    fail("the kernel compiler {} is missing; install or build Hone again", program.string());
  }
  return {program.string(), library.string()};
}

std::string how_to_install(int newest) {
  return fmt::format("run `pip install {}`, or install version {} of the CUDA toolkit",
                     newest >= 13 ? "\"nvidia-cuda-nvrtc==13.*\"" : "nvidia-cuda-nvrtc-cu12", std::min(newest, 13));
}

}  // namespace

Nvrtc Nvrtc::open(std::span<const std::filesystem::path> candidates, int newest, int architecture) {
  std::optional<Nvrtc> first;
  bool too_new = false;
  for (const auto& candidate : candidates) {
    std::optional<Nvrtc> nvrtc = probe(candidate);
    if (!nvrtc) continue;
    if (nvrtc->major_ > newest) {
      too_new = true;
    } else if (std::ranges::binary_search(nvrtc->architectures_, architecture)) {
      return *nvrtc;
    } else if (!first) {
      first = std::move(nvrtc);
    }
  }
  if (first) return *first;
  fail("NVIDIA's compiler, NVRTC, is {}; {}", too_new ? "too new for the driver" : "missing", how_to_install(newest));
}

std::optional<Nvrtc> Nvrtc::probe(const std::filesystem::path& library) {
  const ProcessResult result = run_process(command_for(library), "", kTimeout);
  std::istringstream numbers(result.output);
  Nvrtc nvrtc;
  if (!result.succeeded() || !(numbers >> nvrtc.major_ >> nvrtc.minor_)) return std::nullopt;
  for (int architecture = 0; numbers >> architecture;) nvrtc.architectures_.push_back(architecture);
  nvrtc.library_ = library;
  return nvrtc;
}

Nvrtc::Compiled Nvrtc::compile(std::string_view source, int architecture) const {
  const auto newer = std::ranges::upper_bound(architectures_, architecture);
  if (newer == architectures_.begin()) fail("NVRTC {} no longer compiles for this card; install version 12", major_);
  std::vector<std::string> command = command_for(library_);
  command.insert(command.end(), std::begin(kOptions), std::end(kOptions));
  command.push_back(fmt::format("--gpu-architecture={}_{}", newer[-1] == architecture ? "sm" : "compute", newer[-1]));

  ProcessResult result = run_process(command, source, kTimeout);
  if (result.succeeded()) return {std::move(result.output), std::move(result.errors)};
  std::string message = fmt::format("NVRTC could not compile a kernel: {}", first_error(result.errors));
  if (result.end == ProcessResult::End::killed) {
    message = fmt::format("NVRTC {}.{} crashed on a kernel (signal {}); another version may not", major_, minor_,
                          result.code);
  } else if (result.end == ProcessResult::End::timed_out) {
    message = fmt::format("NVRTC did not finish a kernel in {} s", kTimeout.count());
  }
  throw CompileError(message, source, std::move(result.errors));
}

std::string Nvrtc::identity() const { return fmt::format("NVRTC {}.{} {}", major_, minor_, fmt::join(kOptions, " ")); }

}  // namespace hone::gpu::cuda
