#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

// What a kernel is tuned for. A step has one token (decode), a few (batched or speculative decode) or a chunk
// (prefill). Only a GPU has `batch`, which lies between the last two. For attention on the CPU, the `deep` ones have a
// long KV cache behind them.
enum class Workload : uint8_t { one, few, batch, chunk, one_deep, few_deep, chunk_deep };
constexpr int kWorkloads = 7;

template <class T>
struct PerWorkload : std::array<T, kWorkloads> {
  constexpr T& operator[](Workload workload) { return this->data()[static_cast<int>(workload)]; }
  constexpr const T& operator[](Workload workload) const { return this->data()[static_cast<int>(workload)]; }
};

constexpr int kFewTokens = 32;
constexpr int kDeepPositions = 4096;

constexpr Workload workload_of(int tokens, int depth = 0) {
  using enum Workload;
  if (depth >= kDeepPositions) return tokens == 1 ? one_deep : tokens <= kFewTokens ? few_deep : chunk_deep;
  return tokens == 1 ? one : tokens <= kFewTokens ? few : chunk;
}
constexpr bool is_deep(Workload workload) { return workload >= Workload::one_deep; }
// The nearest of `one`, `few` and `chunk`.
constexpr Workload shallow(Workload workload) {
  using enum Workload;
  return PerWorkload<Workload>{{one, few, few, chunk, one, few, chunk}}[workload];
}
std::string_view name_of(Workload workload);

// A kernel's choices. On the CPU, none of them changes a bit of its result.
enum class Knob : uint8_t {
  panels,    // the weights' layout, and so the same for all workloads: vectors of rows stored side by side
  tile,      // tokens, or queries, in the registers at once
  vectors,   // the other side of a tile
  unroll,    // copies of the inner loop
  prefetch,  // bytes to read ahead
  split,     // the size of a thread's task: KiB of weights, or queries. On a GPU, blocks for each multiprocessor
  threads,   // in a GPU's block
  stages,    // copies of a tile in a GPU's shared memory. On the CPU, an abi::Staging
  block,     // KiB of activations that stay in the cache while the weights pass
};
constexpr int kKnobs = 9;

struct Settings {
  std::array<int, kKnobs> values{};  // 0 for a knob that the kernel lacks

  int& operator[](Knob knob) { return values[static_cast<int>(knob)]; }
  int operator[](Knob knob) const { return values[static_cast<int>(knob)]; }
  bool operator==(const Settings&) const = default;
};

// Such as "panels=2 tile=6".
std::string describe(const Settings& settings);

// The choices for a whole step on the CPU. Like a kernel's, they change no bit of its result.
struct StepSettings {
  int decode_threads = 0;  // for up to kFewTokens. 0: all
  int prefill_threads = 0;
  int chunk = 1024;  // tokens in a step. With 256 experts and 8 used, that is 32 for each
  int fuse = 1;      // whether a matmul does the element-wise work that follows it
  int expand = 1;    // whether IQ1, IQ2 and IQ3 weights are expanded as they load

  bool operator==(const StepSettings&) const = default;
};

// Such as "chunk=1024 fuse=1".
std::string describe(const StepSettings& settings);

// The choices for a whole step on a GPU.
struct GpuStepSettings {
  int chain = 0;  // under CUDA, the most dependent kernels that share a launch. 0: as suits the card
  int fuse = 1;   // whether a GEMV does the row operators before it
  int bits = 0;   // under CUDA, 8 or 16: in which quantised weights meet the tensor cores. 0: as suits the card

  bool operator==(const GpuStepSettings&) const = default;
};

std::string describe(const GpuStepSettings& settings);

struct Choices {
  Knob knob;
  std::vector<int> values;
};

// The candidate most like `wanted`; the layout counts for most.
Settings nearest(const std::vector<Settings>& candidates, const Settings& wanted);

}  // namespace hone
