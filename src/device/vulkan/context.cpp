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
  vk.GetDeviceQueue(device(), adapter.queue_family, 0, &queue_);
  fence_ = make<VkFence>(vk.CreateFence, vk.DestroyFence, VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                         "make a fence");
}

void Context::submit(VkCommandBuffer commands) {
  const std::scoped_lock lock(queue_mutex_);
  require_alive();
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  VkFence fence = fence_.get();
  const VkResult started = vk.QueueSubmit(queue_, 1, &info, fence);
  if (started == VK_ERROR_DEVICE_LOST) vk.QueueWaitIdle(queue_);  // it may have started; on a lost device this ends
  check(started, "start a run");
  const VkResult ended = vk.WaitForFences(device(), 1, &fence, VK_TRUE, std::chrono::nanoseconds(run_time_).count());
  if (ended != VK_SUCCESS && ended != VK_ERROR_DEVICE_LOST) abandon();
  check(ended, "end a run");
  check(vk.ResetFences(device(), 1, &fence), "end a run");
}

// The device and its instance stay for good, and the GPU is not opened again until the run has ended.
void Context::abandon() {
  health_ = Health::hung;
  mark_stuck(key_of(adapter), adapter.properties.name + " is still busy with a run that hung",
             [instance = instance_, device = device(), fence = fence_.get()] {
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

Commands::Commands(const Context& context) : context_(context) {
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = context.adapter.queue_family};
  pool_ = context.make<VkCommandPool>(vk_.CreateCommandPool, vk_.DestroyCommandPool, pool, "record commands");
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_.get(), .commandBufferCount = 1};
  context.check(vk_.AllocateCommandBuffers(context.device(), &info, &handle_), "record commands");
}

VkCommandBuffer Commands::record(const std::function<void(VkCommandBuffer)>& add) {
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_.check(vk_.BeginCommandBuffer(handle_, &info), "record commands");
  add(handle_);

  constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vk_.CmdPipelineBarrier(handle_, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, nullptr, 0,
                         nullptr);
  context_.check(vk_.EndCommandBuffer(handle_), "record commands");
  return handle_;
}

}  // namespace hone::gpu::vulkan
