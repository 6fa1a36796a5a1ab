#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>

#include "device/vulkan/adapter.h"

namespace hone::gpu::vulkan {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// The queue for launches, and that for copies beside them. A device may have only one for both.
enum class Lane : uint8_t { launches, copies };

// Commands, and what a Launch says of the host's tasks: of the first's waiting, and of the last's task.
struct Batch {
  VkCommandBuffer commands = VK_NULL_HANDLE;
  bool awaits_tasks = false;
  std::function<void()> task;
};

// A logical device and its queues.
class Context {
 public:
  Context(std::shared_ptr<const Instance> instance, Adapter physical);

  // Makes an object of the device. Once a run has hung, the driver may still use anything, so nothing is destroyed.
  template <class Handle, class Info, class Create, class Destroy>
  Owned<Handle> make(Create create, Destroy destroy, const Info& info, std::string_view action) const {
    require_alive();
    Handle handle = VK_NULL_HANDLE;
    check(create(device(), &info, nullptr, &handle), action);
    return own(handle, destroy);
  }
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [this, destroy](Handle doomed) {
              if (health_ != Health::hung) destroy(device(), doomed, nullptr);
            }};
  }

  // Returns when the commands have ended. Safe from several threads.
  void submit(std::span<const Batch> batches, Lane lane = Lane::launches);
  void require_alive() const;
  // For the result of any call on this device, which may be the first to find it lost.
  void check(VkResult result, std::string_view action) const;

  [[nodiscard]] VkDevice device() const { return device_.get(); }

  const Instance& vk;
  const Adapter adapter;

 private:
  enum class Health : uint8_t { alive, lost, hung };

  struct Queue {
    std::mutex mutex;
    VkQueue handle = VK_NULL_HANDLE;
    Owned<VkFence> fence;
  };

  void start(const Queue& queue, VkCommandBuffer commands, bool fenced) const;
  void await_fence(const Queue& queue, bool spinning);
  void abandon(const Queue& queue);

  std::chrono::seconds run_time_{adapter.properties.software ? 3600 : 60};
  mutable std::atomic<Health> health_ = Health::alive;
  std::shared_ptr<const Instance> instance_;
  Owned<VkDevice> device_;
  std::array<Queue, 2> queues_;  // [lane]
};

// A command buffer with a pool of its own, so that threads record without a lock.
class Commands {
 public:
  explicit Commands(const Context& context, Lane lane = Lane::launches);

  // Replaces the commands. Later ones, and the host, will see all that these write.
  VkCommandBuffer record(const std::function<void(VkCommandBuffer)>& add);

 private:
  const Context& context_;
  const Instance& vk_ = context_.vk;
  VkPipelineStageFlags stages_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
};

}  // namespace hone::gpu::vulkan
