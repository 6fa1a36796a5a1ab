// nvrtc_report CUDA ARCHITECTURE: for test_nvrtc.py. Finds NVRTC as Hone does under a driver for that major version of
// CUDA, and prints its identity and its log of a small kernel.

#include <fmt/core.h>

#include "device/cuda/nvrtc.h"
#include "device/cuda/nvrtc_search.h"

int main(int /*count*/, char** arguments) {
  using namespace hone::gpu::cuda;
  const int architecture = std::stoi(arguments[2]);
  const Nvrtc nvrtc = Nvrtc::open(find_nvrtc(), std::stoi(arguments[1]), architecture);
  const auto compiled = nvrtc.compile(R"(extern "C" __global__ void hone_kernel(int* x) { *x = 1; })", architecture);
  fmt::print("{}\n{}{}\n", nvrtc.identity(), compiled.log, compiled.image.substr(1, 3));
}
