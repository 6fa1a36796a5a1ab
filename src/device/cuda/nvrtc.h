#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hone::gpu::cuda {

// NVIDIA's compiler, which needs no card. It runs in a child process. Safe from several threads.
// An architecture is a number such as 86.
class Nvrtc {
 public:
  // Of the libraries whose code a driver for CUDA `newest` can load, the first that knows the architecture, or else
  // the first.
  static Nvrtc open(std::span<const std::filesystem::path> candidates, int newest, int architecture = 0);

  struct Compiled {
    std::string image;  // a cubin, or PTX for a card that is newer than the compiler
    std::string log;    // with each function's registers and spills
  };
  [[nodiscard]] Compiled compile(std::string_view source, int architecture) const;

  // Its version and options.
  [[nodiscard]] std::string identity() const;

 private:
  // Nothing if the library does not load.
  static std::optional<Nvrtc> probe(const std::filesystem::path& library);

  std::filesystem::path library_;
  int major_ = 0;
  int minor_ = 0;
  std::vector<int> architectures_;  // ascending
};

}  // namespace hone::gpu::cuda
