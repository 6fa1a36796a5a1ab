#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "device/metal/objc.h"

namespace hone::gpu::metal {

// macOS unwires a residency set that has been idle for about a second, and the next run then waits while it is wired
// again. So a thread asks for it again and again, until the device has been idle for long.
struct Renewal {
  std::chrono::milliseconds interval{500};
  std::chrono::milliseconds idle_limit = std::chrono::minutes(3);
};

// The buffers that every command buffer of a queue may reach. Safe from any thread.
class Residency {
 public:
  Residency(const Runtime& objc, Id device, Id queue, Renewal renewal);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  void add(Id buffer);
  void remove(Id buffer);
  // The device is in use.
  void keep_alive();

 private:
  using Clock = std::chrono::steady_clock;

  void change(const char* how, Id buffer);
  void renew(const std::stop_token& stop);

  const Runtime& objc_;
  Renewal renewal_;
  Owned set_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Clock::time_point wanted_until_;
  std::jthread renewer_;
};

}  // namespace hone::gpu::metal
