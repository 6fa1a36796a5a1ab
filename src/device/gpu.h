#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "device/errors.h"

// A GPU as the rest of Hone sees it, whatever drives it. Every failure is a thrown Error that names its cause.
namespace hone::gpu {

using Address = uint64_t;

enum class Api : uint8_t { cuda, vulkan, metal };

// What Hone can do without, should a driver get it wrong.
struct Features {
  bool overlap = true;          // a launch starts while the one before it ends (programmatic dependent launch)
  bool recordings = true;       // a step that comes again is replayed, as a CUDA graph or a command buffer
  bool split_attention = true;  // split-KV: several blocks divide one token's context between them
  bool matrices = true;         // the matrix unit: tensor cores, cooperative matrices or simdgroup matrices
  bool byte_dot = true;         // an instruction for int8 dot products, such as dp4a
  bool halves = true;           // float16 arithmetic
  bool chains = true;           // kernels that depend on each other share a launch
  bool handovers = true;        // the host does its part of a step while the device goes on

  bool operator==(const Features&) const = default;
};

// Each with its name, as it follows "without". The cheapest to lose come first.
inline constexpr std::pair<bool Features::*, std::string_view> kFeatures[] = {
    {&Features::overlap, "overlapped launches"},     {&Features::chains, "chained kernels"},
    {&Features::recordings, "recordings"},           {&Features::handovers, "handovers to the CPU"},
    {&Features::byte_dot, "integer dot products"},   {&Features::matrices, "its matrix unit"},
    {&Features::split_attention, "split attention"}, {&Features::halves, "16-bit arithmetic"}};

struct Properties {
  Api api{};
  std::string name;
  std::string uuid;      // the same under every API, so that one card is not used twice
  std::string identity;  // changes with whatever could change a compiled kernel: the chip, the driver, the compiler
  size_t memory = 0;     // bytes
  bool unified = false;  // its memory is the system's, but for `dedicated`
  size_t dedicated = 0;  // bytes of unified memory that the firmware keeps from the system; they are used first
  bool software = false;
  int units = 0;              // multiprocessors, or an estimate
  int lanes = 0;              // threads in a subgroup (a warp): a power of two, at least 8
  int most_threads = 0;       // in a block
  int shared_bytes = 0;       // the most that a block may have
  int tile = 0;               // the side of the float16 tiles that it multiplies: 8 or 16, or 0 if it has none
  bool quick_halves = false;  // its matrix unit sums halves in floats at the full rate, as a data centre's chips do
  // The most work in one run or replay, since a watchdog resets a GPU that takes too long. Infinite if there is none.
  double submission_flops = 200e9;
  // Those that are in use and could be given up.
  Features features;
  // What the prelude needs to know of the device, as #define lines.
  std::string defines;
};

// Aligned to 256 bytes, with undefined contents. It must not outlive its device.
class Memory {
 public:
  virtual ~Memory() = default;

  Address address = 0;
  std::byte* host = nullptr;  // the same bytes, if the host can reach them; coherent between runs
  size_t size = 0;
};

enum class Place : uint8_t {
  device,  // `host` may be set where memory is unified
  host,    // for a step's inputs and results
  pinned,  // for weights that both the CPU and the device's copies read at full speed
};

// A loaded kernel.
class Module {
 public:
  virtual ~Module() = default;
};

constexpr int kMostArguments = 128;

struct Launch {
  const Module* module = nullptr;
  std::array<int, 3> blocks{1, 1, 1};  // each from 1 to 65,535; under CUDA, x may be more
  std::vector<uint64_t> arguments;
  // With Features::handovers. The thread that runs the launches calls `task` once this one has ended, and the device
  // goes on meanwhile. A task must neither throw nor use the device.
  std::function<void()> task;
  bool awaits_tasks = false;  // it starts once those of the launches before it have returned
};

struct Transfer {
  Memory* to = nullptr;
  size_t to_offset = 0;
  const Memory* from = nullptr;
  size_t from_offset = 0;
  size_t bytes = 0;
};

// Launches that are ready to be replayed. Their modules and memory must outlive it.
class Recording {
 public:
  virtual ~Recording() = default;
};

// All calls are safe from any thread, and return when their work is done. Once the device is lost, or a run has not
// ended within a time limit, they all throw Lost.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const Properties& properties() const = 0;
  [[nodiscard]] virtual size_t free_bytes() const = 0;

  // `source` includes nothing, and its entry is `hone_kernel`. Both throw CompileError if a compiler fails.
  [[nodiscard]] virtual std::string compile(std::string_view source) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) = 0;

  [[nodiscard]] virtual std::unique_ptr<Memory> allocate(size_t bytes, Place place) = 0;
  // Offsets and sizes are multiples of 4.
  virtual void upload(Memory& to, size_t offset, std::span<const std::byte> bytes) = 0;
  virtual void download(const Memory& from, size_t offset, std::span<std::byte> bytes) = 0;
  virtual void copy(Memory& to, size_t to_offset, const Memory& from, size_t from_offset, size_t bytes) = 0;
  // Where the device has a copy engine, these run beside its launches.
  virtual void copy_all(std::span<const Transfer> transfers) {
    for (const auto& [to, to_offset, from, from_offset, bytes] : transfers)
      copy(*to, to_offset, *from, from_offset, bytes);
  }
  virtual void zero(Memory& memory, size_t offset, size_t bytes) = 0;

  // Each launch sees what those before it wrote, from its call of await_inputs().
  virtual void run(std::span<const Launch> launches) = 0;
  [[nodiscard]] virtual std::unique_ptr<Recording> record(std::span<const Launch> launches) = 0;
  virtual void replay(const Recording& recording) = 0;
};

// Every device of one API. Throws if its driver or compiler is missing or too old.
std::vector<std::shared_ptr<Device>> open_cuda_devices(const Features& allowed = {});
std::vector<std::shared_ptr<Device>> open_vulkan_devices(const Features& allowed = {});
std::vector<std::shared_ptr<Device>> open_metal_devices(const Features& allowed = {});

}  // namespace hone::gpu
