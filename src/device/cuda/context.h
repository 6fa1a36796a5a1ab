#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shared_library.h"
#include "device/cuda/api.h"
#include "device/drivers.h"

namespace hone::gpu::cuda {

struct Driver {
  DynamicLibrary library;
  HONE_DRIVER_FUNCTIONS(HONE_CUDA_MEMBER)

  [[nodiscard]] std::string describe(Result result) const;
};

// A card's primary context, which all its users in this process share, and so lose together. Safe from any thread.
class Context {
 public:
  Context(const Driver& driver, int index, std::chrono::milliseconds time_limit);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Makes this the calling thread's current context. Throws if it is lost.
  void enter() const;
  // `action` completes "cannot ...". A sticky error loses the card.
  void check(Result result, std::string_view action) const;
  // Returns when the stream is empty. A failure, or the time limit, loses the card.
  void wait(Stream stream, std::chrono::milliseconds spin = kStepSpin) const;

  [[nodiscard]] int attribute(DeviceAttribute which) const;
  [[nodiscard]] int architecture() const { return 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor); }
  [[nodiscard]] std::chrono::milliseconds time_limit() const { return time_limit_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  const Driver driver;

 private:
  friend class Cleanup;

  [[noreturn]] void lose(Result result) const;

  int device_ = 0;
  std::string name_ = "an NVIDIA card";
  ContextHandle handle_ = nullptr;
  std::string key_;  // in device/drivers.h
  std::chrono::milliseconds time_limit_;
  mutable std::atomic<Result> lost_ = kSuccess;  // or why
};

// Gives things back to the driver, last first. It leaves a hung card alone, where such calls may never return.
// On one that has failed it still tries, since mapped memory outlives the context.
class Cleanup {
 public:
  explicit Cleanup(const Context& context) : context_(context) {}
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

  template <class Release, class... Arguments>
  void add(Release release, Arguments... arguments) {
    steps_.emplace_back([=] { release(arguments...); });
  }

 private:
  const Context& context_;
  std::vector<std::function<void()>> steps_;
};

}  // namespace hone::gpu::cuda
