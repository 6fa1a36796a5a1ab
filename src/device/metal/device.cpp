// Apple's GPUs. Kernels reach memory by address, so every buffer is kept in one residency set and none is ever bound.
// All memory is shared with the host, so the GPU reads weights where the host put them.
#include "device/metal/device.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "base/fail.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "device/absent.h"
#include "device/bounds.h"
#include "device/compiler_log.h"
#include "device/lost.h"
#include "device/metal/objc.h"
#include "device/out_of_memory.h"
#include "device/waiting.h"

namespace hone::gpu {
namespace metal {
namespace {

constexpr Number kFamilyApple7 = 1007;  // the M1: the first with simdgroup_matrix
// Pinned, because from 4.1 on a member function's `this` is no longer in the thread's address space.
constexpr Number kLanguage3 = 3 << 16;
constexpr Number kMathModeSafe = 0;
constexpr Number kSharedAndUntracked = 1 << 8;
constexpr Number kDispatchConcurrent = 1;
constexpr Number kBarrierOnBuffers = 1;
constexpr Number kStatusCompleted = 4;
constexpr Number kStatusError = 5;

constexpr int kLanes = 32;
constexpr size_t kPageBytes = 16 * kKiB;

struct Size {
  Number width = 1;
  Number height = 1;
  Number depth = 1;
};

// The buffers that every command buffer of a queue may reach.
class Residency {
 public:
  Residency(const Runtime& objc, Id device, Id queue)
      : objc_(objc),
        set_(objc.make(device, "newResidencySetWithDescriptor:error:",
                       objc.make(objc.find_class("MTLResidencySetDescriptor"), "new").get(),
                       static_cast<Id*>(nullptr))) {
    if (!set_) fail("Metal cannot keep memory resident here, as in a virtual machine");
    objc.send(queue, "addResidencySet:", set_.get());
    objc.send(set_.get(), "requestResidency");
  }

  void add(Id buffer) { change("addAllocation:", buffer); }
  void remove(Id buffer) { change("removeAllocation:", buffer); }

 private:
  void change(const char* how, Id buffer) {
    const Owned pool = objc_.pool();
    const std::lock_guard lock(mutex_);
    objc_.send(set_.get(), how, buffer);
    objc_.send(set_.get(), "commit");
  }

  const Runtime& objc_;
  std::mutex mutex_;
  Owned set_;
};

class MetalMemory final : public Memory {
 public:
  MetalMemory(const Runtime& objc, Owned buffer, size_t bytes, Residency& residency)
      : buffer_(std::move(buffer)), residency_(residency) {
    address = objc.send<Address>(buffer_.get(), "gpuAddress");
    host = objc.send<std::byte*>(buffer_.get(), "contents");
    size = bytes;
    residency_.add(buffer_.get());
  }
  ~MetalMemory() override { residency_.remove(buffer_.get()); }

 private:
  Owned buffer_;
  Residency& residency_;
};

struct MetalModule final : Module {
  MetalModule(Owned pipeline, Number threads, Number shared_bytes)
      : pipeline(std::move(pipeline)), threads(threads), shared_bytes(shared_bytes) {}

  Owned pipeline;
  Number threads;
  Number shared_bytes;
};

// A command buffer runs only once, so each replay encodes a new one.
struct MetalRecording final : Recording {
  std::vector<Launch> launches;
};

// Metal does not tell, and it varies by a third within each kind of chip.
int estimate_cores(std::string_view name) {
  return name.ends_with("Ultra") ? 60 : name.ends_with("Max") ? 32 : name.ends_with("Pro") ? 16 : 8;
}

Properties read_properties(const Runtime& objc, Id device, const Features& allowed) {
  const std::string name = objc.text(device, "name");
  const Id process = objc.send<Id>(objc.find_class("NSProcessInfo"), "processInfo");
  return {
      .api = Api::metal,
      .name = name,
      .uuid = fmt::format("{:032x}", objc.send<uint64_t>(device, "registryID")),
      .identity = fmt::format("{}, Metal of macOS {}", name, objc.text(process, "operatingSystemVersionString")),
      .memory = objc.send<uint64_t>(device, "recommendedMaxWorkingSetSize"),
      .unified = true,
      .units = estimate_cores(name),
      .lanes = kLanes,
      .most_threads = 1024,
      .shared_bytes = static_cast<int>(objc.send<Number>(device, "maxThreadgroupMemoryLength")),
      .tile = allowed.matrices ? 8 : 0,
      .features = {.overlap = false,
                   .recordings = false,
                   .split_attention = allowed.split_attention,
                   .matrices = allowed.matrices,
                   .byte_dot = false,
                   .halves = false},
  };
}

std::byte* bytes_of(const Memory& memory, size_t offset, size_t bytes) {
  return memory.host + checked_offset(memory, offset, bytes);
}

class MetalDevice final : public Device {
 public:
  MetalDevice(const Runtime& objc, Id device, const Setup& setup)
      : objc_(objc),
        device_(objc.make(device, "retain")),
        queue_(objc.make(device, "newCommandQueue")),
        properties_(read_properties(objc, device, setup.allowed)),
        time_limit_(setup.time_limit) {}

  const Properties& properties() const override { return properties_; }

  size_t free_bytes() const override {
    check_alive();
    return properties_.memory - std::min<size_t>(properties_.memory, ask(device_, "currentAllocatedSize"));
  }

  // Metal gives no binary back, but remembers what it has compiled. So an image is source that is known to compile.
  std::string compile(std::string_view source) const override {
    make_pipeline(source);
    return std::string(source);
  }

  std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) override {
    if (shared_bytes > properties_.shared_bytes) {
      fail("a kernel needs {} bytes of shared memory, and {} has {}", shared_bytes, name(), properties_.shared_bytes);
    }
    Owned pipeline = make_pipeline(image);
    if (ask(pipeline, "threadExecutionWidth") != kLanes ||
        ask(pipeline, "maxTotalThreadsPerThreadgroup") < static_cast<Number>(threads)) {
      fail("{} cannot run a kernel in blocks of {} threads", name(), threads);
    }
    return std::make_unique<MetalModule>(std::move(pipeline), threads, round_up(std::max(shared_bytes, 1), 16));
  }

  // Past its working set Metal still gives memory, and then fails the work that uses it.
  std::unique_ptr<Memory> allocate(size_t bytes, Place /*place*/) override {
    const Owned pool = objc_.pool();
    const Number length = round_up(std::max<size_t>(bytes, 1), kPageBytes);
    const bool fits = length <= std::min<Number>(free_bytes(), ask(device_, "maxBufferLength"));
    Owned buffer = fits ? objc_.make(device_.get(), "newBufferWithLength:options:", length, kSharedAndUntracked)
                        : objc_.own(nullptr);
    if (!buffer) {
      throw OutOfMemory(
          fmt::format("cannot allocate {} on {}: out of memory; close other programs", format_bytes(bytes), name()));
    }
    return std::make_unique<MetalMemory>(objc_, std::move(buffer), bytes, residency_);
  }

  void upload(Memory& to, size_t offset, std::span<const std::byte> bytes) override {
    check_alive();
    std::ranges::copy(bytes, bytes_of(to, offset, bytes.size()));
  }

  void download(const Memory& from, size_t offset, std::span<std::byte> bytes) override {
    check_alive();
    std::copy_n(bytes_of(from, offset, bytes.size()), bytes.size(), bytes.begin());
  }

  void copy(Memory& to, size_t to_offset, const Memory& from, size_t from_offset, size_t bytes) override {
    upload(to, to_offset, {bytes_of(from, from_offset, bytes), bytes});
  }

  void zero(Memory& memory, size_t offset, size_t bytes) override {
    check_alive();
    std::memset(bytes_of(memory, offset, bytes), 0, bytes);
  }

  void run(std::span<const Launch> launches) override {
    check_alive();
    const Owned pool = objc_.pool();
    const Id commands = objc_.send<Id>(queue_.get(), "commandBuffer");
    const Id encoder = objc_.send<Id>(commands, "computeCommandEncoderWithDispatchType:", kDispatchConcurrent);
    if (encoder == nullptr) throw Lost(fmt::format("{} takes no more work", name()));
    for (const Launch& launch : launches) encode(encoder, launch);
    objc_.send(encoder, "endEncoding");
    objc_.send(commands, "commit");

    Number status = 0;
    if (!wait_until([&] { return (status = objc_.send<Number>(commands, "status")) >= kStatusCompleted; },
                    time_limit_)) {
      hung_ = true;
    }
    check_alive();
    if (status == kStatusError) {
      throw Lost(fmt::format("{} has failed ({})", name(),
                             objc_.text(objc_.send<Id>(commands, "error"), "localizedDescription")));
    }
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    auto recording = std::make_unique<MetalRecording>();
    recording->launches.assign(launches.begin(), launches.end());
    return recording;
  }

  void replay(const Recording& recording) override { run(static_cast<const MetalRecording&>(recording).launches); }

 private:
  [[nodiscard]] const std::string& name() const { return properties_.name; }
  [[nodiscard]] Number ask(const Owned& object, const char* what) const {
    return objc_.send<Number>(object.get(), what);
  }

  void check_alive() const {
    if (hung_) throw Lost(fmt::format("{} did not finish its work in {:g} s", name(), time_limit_.count() / 1000.0));
  }

  Owned make_pipeline(std::string_view source) const {
    const Owned pool = objc_.pool();
    const Owned options = objc_.make(objc_.find_class("MTLCompileOptions"), "new");
    objc_.send(options.get(), "setLanguageVersion:", kLanguage3);
    objc_.send(options.get(), "setMathMode:", kMathModeSafe);  // kernels rely on NaNs, and on the order of sums

    Id error = nullptr;  // which may also hold warnings
    const auto made = [&](Owned object) {
      if (object) return object;
      const std::string log = objc_.text(error, "localizedDescription");
      throw CompileError(fmt::format("Metal could not compile a kernel: {}", first_error(log)), source, log);
    };
    const Owned library = made(
        objc_.make(device_.get(), "newLibraryWithSource:options:error:", objc_.string(source), options.get(), &error));
    const Owned function = made(objc_.make(library.get(), "newFunctionWithName:", objc_.string("hone_kernel")));
    return made(objc_.make(device_.get(), "newComputePipelineStateWithFunction:error:", function.get(), &error));
  }

  void encode(Id encoder, const Launch& launch) const {
    const auto& module = static_cast<const MetalModule&>(*launch.module);
    std::array<uint64_t, kMostArguments> arguments{};
    std::copy_n(launch.arguments.begin(), std::min(launch.arguments.size(), arguments.size()), arguments.begin());
    const auto [x, y, z] = launch.blocks;
    objc_.send(encoder, "setComputePipelineState:", module.pipeline.get());
    objc_.send(encoder, "setBytes:length:atIndex:", arguments.data(), Number{sizeof arguments}, Number{0});
    objc_.send(encoder, "setThreadgroupMemoryLength:atIndex:", module.shared_bytes, Number{0});
    objc_.send(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", Size{Number(x), Number(y), Number(z)},
               Size{module.threads});
    objc_.send(encoder, "memoryBarrierWithScope:", kBarrierOnBuffers);
  }

  Runtime objc_;
  Owned device_;
  Owned queue_;
  Residency residency_{objc_, device_.get(), queue_.get()};
  Properties properties_;
  std::chrono::milliseconds time_limit_;
  std::atomic<bool> hung_ = false;
};

}  // namespace

std::vector<std::shared_ptr<Device>> open_devices(const Setup& setup) {
  const auto framework = SystemLibrary::open(setup.framework);
  const auto runtime = SystemLibrary::open(setup.runtime);
  if (!framework || !runtime) throw Absent("Metal is only on a Mac");
  const Runtime objc(*runtime);
  if (objc.find_class("MTLResidencySetDescriptor") == nullptr) fail("Hone's Metal kernels need macOS 15 or later");

  const Owned pool = objc.pool();
  const Owned all = objc.own(framework->function<Id()>("MTLCopyAllDevices")());
  const auto count = objc.send<Number>(all.get(), "count");
  std::vector<std::shared_ptr<Device>> devices;
  for (Number index = 0; index < count; ++index) {
    const Id device = objc.send<Id>(all.get(), "objectAtIndex:", index);
    if (!objc.send<bool>(device, "supportsFamily:", kFamilyApple7)) continue;
    devices.push_back(std::make_shared<MetalDevice>(objc, device, setup));
  }
  if (count > 0 && devices.empty()) fail("Hone's Metal kernels need Apple Silicon");
  return devices;
}

}  // namespace metal

std::vector<std::shared_ptr<Device>> open_metal_devices(const Features& allowed) {
  return metal::open_devices({.allowed = allowed});
}

}  // namespace hone::gpu
