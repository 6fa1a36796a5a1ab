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
  if (!adapter.properties.features.handovers) return;
  const VkSemaphoreTypeCreateInfo timeline{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                           .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
  for (auto* semaphore : {&posted_, &returned_})
    *semaphore = make<VkSemaphore>(vk.CreateSemaphore, vk.DestroySemaphore, info, "make a semaphore");
}

VkResult Context::start(Queue& queue, std::span<const Batch> batches) const {
  constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const std::array semaphores{returned_.get(), posted_.get()};
  std::vector<std::array<uint64_t, 2>> values(batches.size());  // for those
  std::vector<VkTimelineSemaphoreSubmitInfo> timelines(batches.size());
  std::vector<VkSubmitInfo> infos;
  for (uint64_t tasks = 0; const Batch& batch : batches) {
    const size_t i = infos.size();
    const uint32_t waits = batch.awaits_tasks && tasks > 0 ? 1 : 0;
    const uint32_t signals = batch.task ? 1 : 0;
    if (waits + signals > 0) values[i] = {tasks_ + tasks, tasks_ + tasks + 1};
    tasks += signals;
    timelines[i] = {
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, waits, &values[i][0], signals, &values[i][1]};
    infos.push_back({VK_STRUCTURE_TYPE_SUBMIT_INFO, waits + signals > 0 ? &timelines[i] : nullptr, waits,
                     &semaphores[0], &kAll, 1, &batch.commands, signals, &semaphores[1]});
  }
  return vk.QueueSubmit(queue.handle, static_cast<uint32_t>(infos.size()), infos.data(), queue.fence.get());
}

// After a failure the tasks are left out, but still counted, so that the queue does not wait for them.
VkResult Context::run_tasks(std::span<const Batch> batches) {
  VkResult result = VK_SUCCESS;
  for (const Batch& batch : batches) {
    if (!batch.task) continue;
    VkSemaphore posted = posted_.get();
    const VkSemaphoreWaitInfo wait{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &posted, &++tasks_};
    const auto reached = [&] { return (result = vk.WaitSemaphores(device(), &wait, 0)) != VK_TIMEOUT; };
    if (result == VK_SUCCESS && wait_until(reached, run_time_) && result == VK_SUCCESS) batch.task();
    const VkSemaphoreSignalInfo signal{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, returned_.get(), tasks_};
    const VkResult signalled = vk.SignalSemaphore(device(), &signal);
    if (result == VK_SUCCESS) result = signalled;
  }
  return result;
}

void Context::submit(std::span<const Batch> batches, Lane lane) {
  Queue& queue = queues_[adapter.copy_family ? static_cast<int>(lane) : 0];
  const std::scoped_lock lock(queue.mutex);
  require_alive();
  VkFence fence = queue.fence.get();
  const VkResult started = start(queue, batches);
  if (started == VK_ERROR_DEVICE_LOST)
    vk.QueueWaitIdle(queue.handle);  // it may have started; on a lost device this ends
  check(started, "start a run");
  VkResult ended = run_tasks(batches);
  if (ended == VK_SUCCESS || ended == VK_ERROR_DEVICE_LOST) {
    const VkResult waited = vk.WaitForFences(device(), 1, &fence, VK_TRUE, std::chrono::nanoseconds(run_time_).count());
    if (waited != VK_SUCCESS) ended = waited;
  }
  if (ended != VK_SUCCESS && ended != VK_ERROR_DEVICE_LOST) abandon(queue);
  check(ended, "end a run");
  check(vk.ResetFences(device(), 1, &fence), "end a run");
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
