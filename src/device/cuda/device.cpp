#include "device/cuda/device.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <optional>

#include "base/fail.h"
#include "device/cuda/context.h"
#include "device/cuda/handover.h"
#include "device/cuda/memory.h"
#include "device/cuda/nvrtc.h"
#include "device/cuda/nvrtc_search.h"
#include "device/drivers.h"

namespace hone::gpu {
namespace cuda {
namespace {

// Versions are 1000 * major + 10 * minor.
constexpr int kOldestDriver = 12000;
constexpr int kOverlapInGraphs = 12030;

struct CudaModule final : Module {
  explicit CudaModule(const Context& context) : cleanup(context) {}

  Cleanup cleanup;
  Function function = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
};

struct CudaRecording final : Recording {
  explicit CudaRecording(const Context& context) : cleanup(context) {}

  Cleanup cleanup;
  Executable executable = nullptr;
  std::vector<Handover::Task> tasks;
};

std::vector<Handover::Task> tasks_of(std::span<const Launch> launches) {
  std::vector<Handover::Task> tasks;
  for (const Launch& launch : launches) {
    if (launch.task) tasks.push_back(launch.task);
  }
  return tasks;
}

// A stream that waits for no other.
struct OwnStream {
  explicit OwnStream(const Context& context) : cleanup(context) {
    context.enter();
    context.check(context.driver.cuStreamCreate(&handle, kNonBlocking), "make a stream");
    cleanup.add(context.driver.cuStreamDestroy_v2, handle);
  }

  Cleanup cleanup;
  Stream handle = nullptr;
};

Properties read_properties(const Context& context, int version, const Nvrtc& nvrtc, const Features& allowed) {
  Properties properties{
      .api = Api::cuda,
      .name = context.name(),
      .identity =
          fmt::format("{}, sm_{}, CUDA {}, {}", context.name(), context.architecture(), version, nvrtc.identity()),
      .unified = context.attribute(kIntegrated) != 0,
      .software = context.name().starts_with("Emulated"),
      .units = context.attribute(kMultiprocessors),
      .lanes = 32,
      .most_threads = context.attribute(kMostThreads),
      .shared_bytes = context.attribute(kMostSharedBytes),
      .tile = allowed.matrices ? 16 : 0,
      .quick_halves = context.architecture() == 80 || (context.architecture() >= 90 && context.architecture() < 120),
      .features = allowed,
  };
  properties.features.overlap &= context.architecture() >= 90 && version >= kOverlapInGraphs;
  properties.features.byte_dot = properties.features.halves = false;
  if (context.attribute(kKernelTimeout) == 0) properties.submission_flops = std::numeric_limits<double>::infinity();
  Uuid uuid{};
  context.check(context.driver.cuDeviceGetUuid_v2(&uuid, context.device()), "read a property");
  for (const unsigned char byte : uuid.bytes) properties.uuid += fmt::format("{:02x}", byte);
  context.check(context.driver.cuDeviceTotalMem_v2(&properties.memory, context.device()), "read a property");
  return properties;
}

Address address_of(const Memory& memory, size_t offset, size_t bytes) {
  return memory.address + checked_offset(memory, offset, bytes);
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const Driver& driver, int version, int index, const Setup& setup)
      : context_(driver, index, setup.time_limit),
        nvrtc_(Nvrtc::open(setup.compilers.empty() ? find_nvrtc() : setup.compilers, version / 1000,
                           context_.architecture())),
        properties_(read_properties(context_, version, nvrtc_, setup.allowed)),
        architecture_(context_.architecture()),
        system_memory_(setup.system_memory) {}

  const Properties& properties() const override { return properties_; }

  size_t free_bytes() const override {
    context_.enter();
    size_t free = 0;
    size_t total = 0;
    context_.check(driver_.cuMemGetInfo_v2(&free, &total), "count free memory");
    // An integrated card's driver leaves out the page cache, which the system gives up when it is asked.
    return properties_.unified ? std::clamp(system_memory_().available, std::min(free, total), total) : free;
  }

  std::string compile(std::string_view source) const override { return nvrtc_.compile(source, architecture_).image; }

  std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) override {
    context_.enter();
    auto module = std::make_unique<CudaModule>(context_);
    ModuleHandle handle = nullptr;
    context_.check(driver_.cuModuleLoadData(&handle, std::string(image).c_str()), "load a kernel");
    module->cleanup.add(driver_.cuModuleUnload, handle);
    context_.check(driver_.cuModuleGetFunction(&module->function, handle, "hone_kernel"), "load a kernel");
    context_.check(driver_.cuFuncSetAttribute(module->function, kDynamicSharedBytes, shared_bytes),
                   "give a kernel its shared memory");
    module->threads = threads;
    module->shared_bytes = shared_bytes;
    return module;
  }

  std::unique_ptr<Memory> allocate(size_t bytes, Place place) override {
    return std::make_unique<CudaMemory>(context_, bytes, place);
  }

  void upload(Memory& to, size_t offset, std::span<const std::byte> bytes) override {
    context_.enter();
    staging_.upload(to, offset, bytes);
  }

  void download(const Memory& from, size_t offset, std::span<std::byte> bytes) override {
    context_.enter();
    staging_.download(from, offset, bytes);
  }

  void copy(Memory& to, size_t to_offset, const Memory& from, size_t from_offset, size_t bytes) override {
    const Address target = address_of(to, to_offset, bytes);
    const Address source = address_of(from, from_offset, bytes);
    if (bytes != 0) transfer("copy memory", [&](Stream s) { return driver_.cuMemcpyAsync(target, source, bytes, s); });
  }

  // It leaves its core to the threads that compute meanwhile.
  void copy_all(std::span<const Transfer> transfers) override {
    const auto start = [&](Stream stream) {
      Result result = kSuccess;
      for (const auto& [to, to_offset, from, from_offset, bytes] : transfers) {
        if (result != kSuccess) break;
        result = driver_.cuMemcpyAsync(address_of(*to, to_offset, bytes), address_of(*from, from_offset, bytes), bytes,
                                       stream);
      }
      return result;
    };
    transfer("copy memory", start, {});
  }

  void zero(Memory& memory, size_t offset, size_t bytes) override {
    const Address at = address_of(memory, offset, bytes);
    if (bytes != 0) transfer("clear memory", [&](Stream s) { return driver_.cuMemsetD32Async(at, 0, bytes / 4, s); });
  }

  void run(std::span<const Launch> launches) override {
    const std::lock_guard lock(stream_mutex_);
    context_.enter();
    finish([&] { return enqueue(launches); }, tasks_of(launches));
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    const std::lock_guard lock(stream_mutex_);
    context_.enter();
    auto recording = std::make_unique<CudaRecording>(context_);
    recording->tasks = tasks_of(launches);
    if (!recording->tasks.empty() && !handover_) handover_.emplace(context_);
    context_.check(driver_.cuStreamBeginCapture_v2(stream_.handle, kCaptureThisThread), "record a step");
    const Result launched = enqueue(launches);
    GraphHandle graph = nullptr;
    const Result ended = driver_.cuStreamEndCapture(stream_.handle, &graph);
    Cleanup temporary(context_);
    if (ended == kSuccess) temporary.add(driver_.cuGraphDestroy, graph);
    context_.check(launched != kSuccess ? launched : ended, "record a step");

    context_.check(driver_.cuGraphInstantiateWithFlags(&recording->executable, graph, 0), "record a step");
    recording->cleanup.add(driver_.cuGraphExecDestroy, recording->executable);
    return recording;
  }

  void replay(const Recording& recording) override {
    const std::lock_guard lock(stream_mutex_);
    context_.enter();
    const auto& own = static_cast<const CudaRecording&>(recording);
    finish([&] { return driver_.cuGraphLaunch(own.executable, stream_.handle); }, own.tasks);
  }

 private:
  // On a stream of the calling thread's own, so that it waits neither for a step nor for other transfers.
  void transfer(std::string_view action, const std::function<Result(Stream)>& start,
                std::chrono::milliseconds spin = kStepSpin) {
    context_.enter();
    transfer_streams_.lend([&](const OwnStream& stream) {
      context_.check(start(stream.handle), action);
      context_.wait(stream.handle, spin);
    });
  }

  [[nodiscard]] Result enqueue(const Launch& launch, bool overlaps) const {
    const auto& module = static_cast<const CudaModule&>(*launch.module);
    // The driver copies as many as the kernel declares.
    std::array<uint64_t, kMostArguments> arguments{};
    std::copy_n(launch.arguments.begin(), std::min(launch.arguments.size(), arguments.size()), arguments.begin());
    void* parameters[] = {arguments.data()};
    OverlapAttribute overlap;
    LaunchConfig config{{}, {module.threads, 1, 1}, module.shared_bytes, stream_.handle, &overlap, overlaps ? 1U : 0U};
    std::ranges::copy(launch.blocks, config.blocks);
    return driver_.cuLaunchKernelEx(&config, module.function, parameters, nullptr);
  }

  [[nodiscard]] Result enqueue(std::span<const Launch> launches) const {
    Result result = kSuccess;
    uint32_t tasks = 0;
    bool follows_kernel = true;  // only a kernel can be overlapped
    for (const Launch& launch : launches) {
      const bool waits = launch.awaits_tasks && tasks > 0;
      if (waits) result = handover_->await(stream_.handle, tasks);
      if (result == kSuccess) result = enqueue(launch, properties_.features.overlap && follows_kernel && !waits);
      if (result == kSuccess && launch.task) result = handover_->post(stream_.handle, ++tasks);
      if (result != kSuccess) break;
      follows_kernel = !launch.task;
    }
    return result;
  }

  // Launches ahead of one that was refused still run, in memory that the caller may be about to free.
  void finish(const std::function<Result()>& start, std::span<const Handover::Task> tasks) {
    if (!tasks.empty() && !handover_) handover_.emplace(context_);
    const Result launched = tasks.empty() ? start() : handover_->run(stream_.handle, start, tasks);
    context_.wait(stream_.handle);
    context_.check(launched, "launch a kernel");
  }

  Context context_;
  const Driver& driver_ = context_.driver;
  Nvrtc nvrtc_;
  Properties properties_;
  int architecture_;
  SystemMemory (*system_memory_)();
  Spares<OwnStream> transfer_streams_{[this] { return std::make_unique<OwnStream>(context_); }};
  Staging staging_{*this};  // the driver would stage pageable memory too, but for one thread at a time
  std::mutex stream_mutex_;
  OwnStream stream_{context_};
  std::optional<Handover> handover_;  // from the first task on
};

DynamicLibrary open_driver(const Setup& setup) {
  for (const auto& name : setup.drivers) {
    if (const auto library = DynamicLibrary::open(name)) return *library;
  }
  throw Absent("NVIDIA's driver is not installed");
}

int driver_version(const DynamicLibrary& library) {
  int version = 0;
  library.function<Result(int*)>("cuDriverGetVersion")(&version);
  if (version < kOldestDriver) {
    fail("NVIDIA's driver is for CUDA {}.{}, and Hone needs 12; install driver 525 or later", version / 1000,
         version % 1000 / 10);
  }
  return version;
}

}  // namespace

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup) {
  const DynamicLibrary library = open_driver(setup);
  const int version = driver_version(library);
  const Driver driver{library};
  int count = 0;
  Result result = driver.cuInit(0);
  if (result == kSuccess) result = driver.cuDeviceGetCount(&count);
  if (result != kSuccess && result != kNoDevice) fail("NVIDIA's driver does not start: {}", driver.describe(result));
  return open_each(count, [&](int index) { return std::make_shared<CudaDevice>(driver, version, index, setup); });
}

}  // namespace cuda

std::vector<std::shared_ptr<Device>> open_cuda_devices(const Features& allowed) {
  return cuda::open_devices({.allowed = allowed});
}

}  // namespace hone::gpu
