// For test_gpu.py, which asks real compilers about a model's kernels:
//
//   kernel_report MODEL NVRTC [OTHERS]   what the library at that path says as it compiles them for the emulated card
//   kernel_report MODEL vulkan [OTHERS]  likewise for the first Vulkan device, whose driver prints for itself
//
// It compiles each kernel's default or, given OTHERS, that many of the tuner's candidates for each.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <set>

#include "backend/gpu/dry_device.h"
#include "backend/gpu/program.h"
#include "backend/sources.h"
#include "base/thread_pool.h"
#include "base/topology.h"
#include "device/cuda/device.h"
#include "device/cuda/nvrtc.h"
#include "gpu/emulator/settings.h"
#include "hone/error.h"
#include "models/model.h"

namespace hone::gpu {
namespace {

struct NamedCode {
  std::string name;
  Code code;
};

// Each cache type, and then a card that is too small for the first layer's experts, and one that caches all layers'.
std::vector<Options> ways_to_load(const Graph& graph) {
  const auto routes = [](const Node& node) { return std::holds_alternative<op::Moe>(node.op); };
  const auto experts = static_cast<Value>(std::ranges::find_if(graph.nodes(), routes) - graph.nodes().begin());
  CachedExperts cached{.experts = std::get<op::Moe>(graph[experts].op).up.count};
  for (Value value = 0; value < graph.size(); ++value) {
    if (routes(graph[value])) cached.layers.push_back(value);
  }
  return {
      {.cache_bits = 8}, {.cache_bits = 16}, {.cache_bits = 4}, {.host_nodes = {{experts, {}}}}, {.cached = cached}};
}

// By source.
std::map<std::string, NamedCode> kernels_of(const Graph& graph, const Properties& device, int others) {
  std::set<std::string> seen;
  std::map<std::string, NamedCode> kernels;
  std::mt19937 random;
  const auto add = [&](const Kernel& kernel, Workload workload) {
    if (!seen.insert(kernel.default_code().text(device)).second) return;
    std::vector chosen{kernel.defaults(workload)};
    if (others > 0) {
      std::vector<Settings> candidates = kernel.candidates(workload);
      std::erase(candidates, chosen[0]);
      chosen.clear();
      std::ranges::sample(candidates, std::back_inserter(chosen), others, random);
    }
    for (const Settings& settings : chosen) {
      const Code code = kernel.code(settings);
      const std::string name = fmt::format("{} for {}, {}", kernel.name(), name_of(workload), describe(settings));
      kernels.emplace(code.text(device), NamedCode{name, code});
    }
  };
  for (Options& options : ways_to_load(graph)) {
    options.tuning = Tuning::off;
    options.weights = false;
    const Program program(std::make_shared<DryDevice>(device), graph, options);
    for (const Workload workload : kPlanned) {
      for (const Stage& stage : program.plans()[workload].launches) {
        if (stage.kernel) add(*stage.kernel, workload);
      }
    }
    // Those of the other cache types differ only in how they store to the cache.
    if (others > 0 || options.cache_bits != 8 || !options.host_nodes.empty()) continue;
    for (const auto& [first, chain] : program.chains()) {
      const std::string name = fmt::format("chain of {} from {} for {}", chain.stages.size(), first->kernel->name(),
                                           name_of(first->kernel->target().workload));
      kernels.emplace(chain.code.text(device), NamedCode{name, chain.code});
    }
  }
  return kernels;
}

// Returns whether all compiled.
bool compile_with_nvrtc(const std::map<std::string, NamedCode>& kernels, const std::filesystem::path& library) {
  const auto nvrtc = cuda::Nvrtc::open({{library}}, 13);
  fmt::print("{}\n", nvrtc.identity());
  std::atomic compiled = true;
  ThreadPool(topology().cores).run(static_cast<int>(kernels.size()), [&](int index) {
    const auto& [source, kernel] = *std::next(kernels.begin(), index);
    std::string log;
    try {
      log = nvrtc.compile(expand_includes(source, "gpu"), emulator::setting("ARCHITECTURE", 120)).log;
    } catch (const Error& error) {
      log = fmt::format("failed: {}\n", error.what());
      compiled = false;
    }
    fmt::print("kernel {}\n{}{}\n", kernel.name, log, source);
    std::fflush(stdout);
  });
  return compiled;
}

void compile_with_driver(const std::map<std::string, NamedCode>& kernels, Device& device) {
  fmt::print("device {}\n", device.properties().name);
  for (const auto& [source, kernel] : kernels) {
    fmt::print("kernel {}\n{}\n", kernel.name, source);
    std::fflush(stdout);
    std::ignore =
        device.load(device.compile(expand_includes(source, "gpu")), kernel.code.threads, kernel.code.shared_bytes);
  }
}

}  // namespace
}  // namespace hone::gpu

int main(int count, char** arguments) {
  using namespace hone;
  const Graph graph = build_model(open_model_files(arguments[1])).graph;
  const std::string compiler = arguments[2];
  const auto device = compiler == "vulkan" ? gpu::open_vulkan_devices().at(0)
                                           : gpu::cuda::open_devices({{HONE_EMULATOR}, {HONE_EMULATOR}}).at(0);
  const auto kernels = gpu::kernels_of(graph, device->properties(), count > 3 ? std::stoi(arguments[3]) : 0);
  if (compiler != "vulkan") return gpu::compile_with_nvrtc(kernels, compiler) ? 0 : 1;
  gpu::compile_with_driver(kernels, *device);
}
