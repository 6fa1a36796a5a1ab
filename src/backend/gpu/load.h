#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backend/cpu/host_nodes.h"
#include "device/gpu.h"
#include "graph/cost.h"
#include "graph/graph.h"
#include "graph/runner.h"
#include "hone/options.h"
#include "tune/settings.h"

namespace hone::gpu {

// Layers of experts that lie in main memory, and of which the device caches the most used.
struct CachedExperts {
  std::vector<Value> layers;  // in order
  int experts = 0;            // the most in one
  int slots = 0;              // on the device, for each layer
  int upload_slots = 0;       // for a prompt, in each of two buffers
  Limits cpu;
  double bus_bytes = 0;  // a second

  // Of the experts that are missed, the part that the device reads over the bus while the CPU computes the others.
  [[nodiscard]] double bus_share() const;
  // Whether that has the next one, after `before` others. It does if that ends the layer sooner.
  [[nodiscard]] bool goes_over_bus(int before) const;
};

struct Options {
  int cache_bits = 8;  // 32 also keeps every matmul's input out of halves
  Tuning tuning = Tuning::stored;
  int threads = 1;  // on the host
  int step_tokens = 2048;
  int step_outputs = 64;
  std::map<Value, cpu::HostNode> host_nodes;  // those that the CPU computes
  CachedExperts cached;
  std::optional<GpuStepSettings> step;  // unset: as `tuning` says
  bool weights = true;                  // a program without them can only be counted
};

// Bytes of device memory.
struct Needs {
  std::vector<size_t> weights;  // [node], if it is computed on the device
  std::vector<size_t> state;    // [node]: its part of a KV page, a window page or the recurrent state
  size_t scratch = 0;
  StateLayout layout;
};

// Whether its experts can be cached one by one. The CPU then reads them as they are packed for the device.
bool can_cache(const op::Moe& op);

// Throws if the kernels cannot compute the graph.
Needs needs(const Graph& graph, const Properties& device, const Options& options);

// Compiles the graph's kernels, loads its weights, and holds every kernel that is new on this device to the
// reference. Throws KernelFault, Lost or OutOfMemory, or else Error if the kernels cannot compute the graph. The graph
// must have a KeepOutputs node, which may be its last.
std::unique_ptr<Runner> load_runner(std::shared_ptr<Device> device, const Graph& graph, Options options);

// Measured once for each device, and then remembered. Throws likewise.
Limits measure_limits(Device& device);

}  // namespace hone::gpu
