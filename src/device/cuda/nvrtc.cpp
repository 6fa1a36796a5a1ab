#include "device/cuda/nvrtc.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "device/tools.h"

namespace hone::gpu::cuda {
namespace {

// Division and square roots are good to two units in the last place, as in the other GPU languages.
constexpr const char* kOptions[] = {"--std=c++17", "--device-as-default-execution-space", "--prec-div=false",
                                    "--prec-sqrt=false", "--ptxas-options=--verbose"};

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
  const ProcessResult result = CompilerTool("hone-nvrtc").run({library.string()});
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
  std::vector<std::string> command{library_.string()};  // see nvrtc_main.cpp
  command.insert(command.end(), std::begin(kOptions), std::end(kOptions));
  command.push_back(fmt::format("--gpu-architecture={}_{}", newer[-1] == architecture ? "sm" : "compute", newer[-1]));

  const CompilerTool::Wording wording{.name = fmt::format("NVRTC {}.{}", major_, minor_),
                                      .if_crashed = "try another version"};
  ProcessResult result = CompilerTool("hone-nvrtc").compile(command, source, wording);
  return {std::move(result.output), std::move(result.errors)};
}

std::string Nvrtc::identity() const { return fmt::format("NVRTC {}.{} {}", major_, minor_, fmt::join(kOptions, " ")); }

}  // namespace hone::gpu::cuda
