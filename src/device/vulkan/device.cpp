#include <deque>
#include <utility>

#include "base/fail.h"
#include "device/drivers.h"
#include "device/vulkan/buffer.h"
#include "device/vulkan/open.h"
#include "device/vulkan/pipeline.h"

namespace hone::gpu::vulkan {
namespace {

struct Sequence final : Recording {
  std::unique_ptr<Buffer> arguments;  // those that are not pushed
  std::deque<Commands> commands;      // of the batches, and perhaps spare ones
  std::vector<Batch> batches;
};

const Buffer& buffer_of(const Memory& memory, size_t offset, size_t bytes) {
  checked_offset(memory, offset, bytes);
  return static_cast<const Buffer&>(memory);
}

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::shared_ptr<const Instance> instance, Adapter adapter)
      : context_(std::move(instance), std::move(adapter)) {
    properties_.identity += fmt::format(" glslang {} {}", glslang_.identity(), properties_.defines);
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, static_cast<uint32_t>(8 * (pushed_ + 1))};
    const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range};
    layout_ = context_.make<VkPipelineLayout>(vk_.CreatePipelineLayout, vk_.DestroyPipelineLayout, info, "start");
  }

  [[nodiscard]] const Properties& properties() const override { return properties_; }
  [[nodiscard]] size_t free_bytes() const override { return heaps_.free_bytes(); }

  [[nodiscard]] std::string compile(std::string_view source) const override { return compile_glsl(glslang_, source); }

  [[nodiscard]] std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) override {
    if (threads > properties_.most_threads || threads % properties_.lanes != 0 ||
        shared_bytes > properties_.shared_bytes) {
      fail("{} cannot run blocks of {} threads with {} bytes of shared memory", properties_.name, threads,
           shared_bytes);
    }
    return std::make_unique<Pipeline>(context_, layout_.get(), image);
  }

  [[nodiscard]] std::unique_ptr<Memory> allocate(size_t bytes, Place place) override {
    return std::make_unique<Buffer>(heaps_, bytes, place);
  }

  void upload(Memory& to, size_t offset, std::span<const std::byte> bytes) override {
    context_.require_alive();
    staging_.upload(to, offset, bytes);
  }

  void download(const Memory& from, size_t offset, std::span<std::byte> bytes) override {
    context_.require_alive();
    staging_.download(from, offset, bytes);
  }

  void copy(Memory& to, size_t to_offset, const Memory& from, size_t from_offset, size_t bytes) override {
    checked_offset(to, to_offset, bytes);
    checked_offset(from, from_offset, bytes);
    transfer([&](VkCommandBuffer commands) { add_copy(commands, {&to, to_offset, &from, from_offset, bytes}); });
  }

  void copy_all(std::span<const Transfer> transfers) override {
    const std::scoped_lock lock(copies_mutex_);
    context_.require_alive();
    VkCommandBuffer recorded = copies_.record([&](VkCommandBuffer commands) {
      for (const Transfer& each : transfers) add_copy(commands, each);
    });
    context_.submit({{{recorded}}}, Lane::copies);
  }

  void zero(Memory& memory, size_t offset, size_t bytes) override {
    const Buffer& target = buffer_of(memory, offset, bytes);
    transfer([&](VkCommandBuffer commands) {
      if (bytes != 0) vk_.CmdFillBuffer(commands, target.handle(), target.start() + offset, bytes, 0);
    });
  }

  void run(std::span<const Launch> launches) override {
    const std::scoped_lock lock(run_mutex_);
    write(run_, launches);
    replay(run_);
  }

  [[nodiscard]] std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    auto sequence = std::make_unique<Sequence>();
    write(*sequence, launches);
    return sequence;
  }

  void replay(const Recording& recording) override { context_.submit(static_cast<const Sequence&>(recording).batches); }

 private:
  void transfer(const std::function<void(VkCommandBuffer)>& add) {
    const std::scoped_lock lock(transfer_mutex_);
    context_.require_alive();
    context_.submit({{{transfer_.record(add)}}});
  }

  void add_copy(VkCommandBuffer commands, const Transfer& copy) const {
    const Buffer& target = buffer_of(*copy.to, copy.to_offset, copy.bytes);
    const Buffer& source = buffer_of(*copy.from, copy.from_offset, copy.bytes);
    const VkBufferCopy region{source.start() + copy.from_offset, target.start() + copy.to_offset, copy.bytes};
    if (copy.bytes != 0) vk_.CmdCopyBuffer(commands, source.handle(), target.handle(), 1, &region);
  }

  [[nodiscard]] std::span<const uint64_t> unpushed(const Launch& launch) const {
    return std::span(launch.arguments).subspan(std::min(pushed_, launch.arguments.size()));
  }

  // Returns the address of the first launch's unpushed arguments; the others' follow.
  Address store_arguments(Sequence& sequence, std::span<const Launch> launches) {
    std::vector<uint64_t> values;
    for (const Launch& launch : launches) std::ranges::copy(unpushed(launch), std::back_inserter(values));
    if (values.empty()) return 0;
    const auto bytes = std::as_bytes(std::span(values));
    if (!sequence.arguments || sequence.arguments->size < bytes.size()) {
      sequence.arguments = std::make_unique<Buffer>(heaps_, bytes.size(), Place::device);
    }
    upload(*sequence.arguments, 0, bytes);
    return sequence.arguments->address;
  }

  // A batch ends with a launch that has a task, or before one that awaits some.
  void write(Sequence& sequence, std::span<const Launch> launches) {
    context_.require_alive();
    Address rest = store_arguments(sequence, launches);
    sequence.batches.clear();
    while (!launches.empty()) {
      size_t count = 1;
      while (count < launches.size() && !launches[count - 1].task && !launches[count].awaits_tasks) ++count;
      if (sequence.commands.size() == sequence.batches.size()) sequence.commands.emplace_back(context_);
      VkCommandBuffer recorded = sequence.commands[sequence.batches.size()].record([&](VkCommandBuffer commands) {
        for (const Launch& launch : launches.first(count)) {
          if (&launch != launches.data()) await_launches(commands);
          dispatch(commands, launch, std::exchange(rest, rest + unpushed(launch).size_bytes()));
        }
      });
      sequence.batches.push_back({recorded, launches[0].awaits_tasks, launches[count - 1].task});
      launches = launches.subspan(count);
    }
  }

  void dispatch(VkCommandBuffer commands, const Launch& launch, Address rest) const {
    std::array<uint64_t, kMostArguments> constants{};
    std::copy_n(launch.arguments.begin(), std::min(pushed_, launch.arguments.size()), constants.begin());
    constants[pushed_] = rest;
    vk_.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        static_cast<const Pipeline*>(launch.module)->handle());
    vk_.CmdPushConstants(commands, layout_.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, 8 * (pushed_ + 1), constants.data());
    vk_.CmdDispatch(commands, launch.blocks[0], launch.blocks[1], launch.blocks[2]);
  }

  void await_launches(VkCommandBuffer commands) const {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                  .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    vk_.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1,
                           &barrier, 0, nullptr, 0, nullptr);
  }

  CompilerTool glslang_{"glslang"};
  Context context_;
  const Instance& vk_ = context_.vk;
  Properties properties_ = context_.adapter.properties;
  size_t pushed_ = context_.adapter.pushed_arguments;
  Heaps heaps_{context_};
  Owned<VkPipelineLayout> layout_;
  Staging staging_{*this};

  // Locked in this order.
  std::mutex run_mutex_;
  Sequence run_;
  std::mutex transfer_mutex_;
  Commands transfer_{context_};
  std::mutex copies_mutex_;
  Commands copies_{context_, Lane::copies};
};

}  // namespace

std::vector<std::shared_ptr<Device>> open_devices(const Allowed& allowed, std::shared_ptr<const Instance> instance) {
  if (!instance) instance = std::make_shared<const Instance>();
  const auto physical = enumerate(VkPhysicalDevice{}, instance->EnumeratePhysicalDevices, instance->handle);
  return open_each(physical.size(), [&](int index) {
    return std::make_shared<VulkanDevice>(instance, Adapter(*instance, physical[index], allowed));
  });
}

}  // namespace hone::gpu::vulkan

std::vector<std::shared_ptr<hone::gpu::Device>> hone::gpu::open_vulkan_devices(const Features& allowed) {
  return vulkan::open_devices({allowed});
}
