#include "device/vulkan/context.h"

#include <utility>

#include "base/fail.h"
#include "device/drivers.h"

namespace hone::gpu::vulkan {
namespace {

std::string key_of(const Adapter& adapter) { return "vulkan " + adapter.properties.uuid; }

}  // namespace

Context::Context(std::shared_ptr<const Instance> instance, Adapter physical)
    : vk(*instance), adapter(std::move(physical)), instance_(std::move(instance)) {
  require_not_stuck(key_of(adapter));
  device_ = {adapter.create_device(vk), [this](VkDevice device) {
               if (health_ != Health::hung) vk.DestroyDevice(device, nullptr);
             }};
  const auto open = [&](Queue& queue, uint32_t family) {
    vk.GetDeviceQueue(device(), family, 0, &queue.handle);
    const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    queue.fence = make<VkFence>(vk.CreateFence, vk.DestroyFence, info, "make a fence");
  };
  open(queues_[0], adapter.queue_family);
  if (adapter.copy_family) open(queues_[1], *adapter.copy_family);
}

void Context::start(const Queue& queue, VkCommandBuffer commands, bool fenced) const {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const VkResult started = vk.QueueSubmit(queue.handle, 1, &info, fenced ? queue.fence.get() : VK_NULL_HANDLE);
  if (started == VK_SUCCESS) return;
  // This or earlier batches may be running, in memory that the caller is about to free. On a lost device this ends.
  vk.QueueWaitIdle(queue.handle);
  VkFence fence = queue.fence.get();
  if (started != VK_ERROR_DEVICE_LOST) vk.ResetFences(device(), 1, &fence);
  check(started, "start a run");
}

// A thread that sleeps on a fence wakes later than a layer's experts take.
void Context::await_fence(const Queue& queue, bool spinning) {
  VkFence fence = queue.fence.get();
  VkResult ended = VK_TIMEOUT;
  const auto wait = [&](std::chrono::nanoseconds limit) {
    return (ended = vk.WaitForFences(device(), 1, &fence, VK_TRUE, limit.count())) != VK_TIMEOUT;
  };
  if (!spinning || !wait_until([&] { return wait({}); }, kStepSpin)) wait(run_time_);
  if (ended != VK_SUCCESS && ended != VK_ERROR_DEVICE_LOST) abandon(queue);
  check(ended, "end a run");
  check(vk.ResetFences(device(), 1, &fence), "end a run");
}

// A batch that awaits a task is submitted only after it. With a semaphore in place of that, NVIDIA's driver gave wrong
// results, whereas a submission always makes the host's writes visible.
void Context::submit(std::span<const Batch> batches, Lane lane) {
  Queue& queue = queues_[adapter.copy_family ? static_cast<int>(lane) : 0];
  const std::scoped_lock lock(queue.mutex);
  require_alive();
  const Batch* fenced = nullptr;
  const auto finish = [&] {
    if (fenced == nullptr) return;
    await_fence(queue, fenced->task && !adapter.properties.software);
    if (fenced->task) fenced->task();
    fenced = nullptr;
  };
  for (const Batch& batch : batches) {
    const bool needs_fence = batch.task || &batch == &batches.back();
    if (needs_fence || batch.awaits_tasks) finish();
    start(queue, batch.commands, needs_fence);
    if (needs_fence) fenced = &batch;
  }
  finish();
}

// The device and its instance stay for good, and the GPU is not opened again until the run has ended.
void Context::abandon(const Queue& queue) {
  health_ = Health::hung;
  mark_stuck(key_of(adapter), adapter.properties.name + " is still busy with a run that hung",
             [instance = instance_, device = device(), fence = queue.fence.get()] {
               return instance->WaitForFences(device, 1, &fence, VK_TRUE, 0) == VK_TIMEOUT;
             });
  require_alive();
}

void Context::check(VkResult result, std::string_view action) const {
  Health alive = Health::alive;
  if (result == VK_ERROR_DEVICE_LOST) health_.compare_exchange_strong(alive, Health::lost);
  vulkan::check(result, action);
}

void Context::require_alive() const {
  if (health_ == Health::lost) check(VK_ERROR_DEVICE_LOST, "use " + adapter.properties.name);
  if (health_ == Health::hung) {
    throw Lost(fmt::format("{} did not end a run within {} s", adapter.properties.name, run_time_.count()));
  }
}

Commands::Commands(const Context& context, Lane lane) : context_(context), stages_(VK_PIPELINE_STAGE_TRANSFER_BIT) {
  const Adapter& adapter = context.adapter;
  const bool only_copies = lane == Lane::copies && adapter.copy_family;
  if (!only_copies) stages_ |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = only_copies ? *adapter.copy_family : adapter.queue_family};
  pool_ = context.make<VkCommandPool>(vk_.CreateCommandPool, vk_.DestroyCommandPool, pool, "record commands");
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_.get(), .commandBufferCount = 1};
  context.check(vk_.AllocateCommandBuffers(context.device(), &info, &handle_), "record commands");
}

VkCommandBuffer Commands::record(const std::function<void(VkCommandBuffer)>& add) {
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_.check(vk_.BeginCommandBuffer(handle_, &info), "record commands");
  add(handle_);

  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vk_.CmdPipelineBarrier(handle_, stages_, stages_ | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, nullptr, 0,
                         nullptr);
  context_.check(vk_.EndCommandBuffer(handle_), "record commands");
  return handle_;
}

}  // namespace hone::gpu::vulkan
