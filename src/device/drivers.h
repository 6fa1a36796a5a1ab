#pragma once

#include <chrono>
#include <functional>
#include <mutex>

#include "device/gpu.h"

// What the CUDA, Vulkan and Metal devices have in common. Safe from any thread.
namespace hone::gpu {

// Opens an API's devices, with a warning for each that does not open. If none does, it throws the first one's error.
std::vector<std::shared_ptr<Device>> open_each(size_t count, const std::function<std::shared_ptr<Device>(int)>& open);

// Returns `offset`. Throws unless that many bytes from there lie within the memory.
size_t checked_offset(const Memory& memory, size_t offset, size_t bytes);

// A decode step ends within this. After it, waking late from a nap costs under 2%.
constexpr std::chrono::milliseconds kStepSpin{8};

// Polls `done`, and returns false if it is still false at the time limit. It keeps its core for the first `spin`.
bool wait_until(const std::function<bool()>& done, std::chrono::milliseconds time_limit,
                std::chrono::milliseconds spin = kStepSpin);

// Lends each caller an object that no other thread is using, and keeps it for the next.
template <class T>
class Spares {
 public:
  explicit Spares(std::function<std::unique_ptr<T>()> make) : make_(std::move(make)) {}

  void lend(const std::function<void(T&)>& work) {
    std::unique_ptr<T> lent;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      lent = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!lent) lent = make_();
    work(*lent);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(lent));
  }

 private:
  std::function<std::unique_ptr<T>()> make_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

// Uploads and downloads: directly where the host can reach the memory, or else by Device::copy, through a staging
// buffer for each thread.
class Staging {
 public:
  explicit Staging(Device& device);

  void upload(Memory& to, size_t offset, std::span<const std::byte> bytes);
  void download(const Memory& from, size_t offset, std::span<std::byte> bytes);

 private:
  Device& device_;
  Spares<Memory> buffers_;
};

// Remembers, for the whole process, a GPU that it is no use opening again, such as one that still runs hung work.
// `key` tells the GPU from all others. It is stuck while `lasts` says so, or for good if there is no such function.
// What `lasts` holds is never destroyed.
void mark_stuck(std::string key, std::string message, std::function<bool()> lasts = {});
[[nodiscard]] bool is_stuck(std::string_view key);
// Throws Lost, with the message.
void require_not_stuck(std::string_view key);

}  // namespace hone::gpu
