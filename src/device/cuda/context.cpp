#include "device/cuda/context.h"

#include "base/fail.h"
#include "device/lost.h"
#include "device/out_of_memory.h"
#include "device/waiting.h"

namespace hone::gpu::cuda {

std::string Driver::describe(Result result) const {
  const char* text = nullptr;
  return cuGetErrorString(result, &text) == kSuccess ? text : fmt::format("CUDA error {}", result);
}

Context::Context(const Driver& driver, int index, std::chrono::milliseconds time_limit)
    : driver(driver), time_limit_(time_limit) {
  check(driver.cuDeviceGet(&device_, index), "start");
  char name[256] = {};
  check(driver.cuDeviceGetName(name, sizeof name - 1, device_), "start");
  name_ = name;
  if (architecture() < 75) fail("{} is too old for Hone's CUDA kernels, which need Turing or later", name_);
  check(driver.cuDevicePrimaryCtxRetain(&handle_, device_), "start");
}

Context::~Context() {
  if (lost_ != kNotReady) driver.cuDevicePrimaryCtxRelease_v2(device_);
}

void Context::enter() const {
  if (lost_ == kNotReady) {
    throw Lost(fmt::format("{} did not finish its work in {:g} s", name_, time_limit_.count() / 1000.0));
  }
  if (lost_ != kSuccess) throw Lost(fmt::format("{} has failed ({})", name_, driver.describe(lost_)));
  check(driver.cuCtxSetCurrent(handle_), "work");
}

void Context::check(Result result, std::string_view action) const {
  if (result == kOutOfMemory)
    throw OutOfMemory(fmt::format("cannot {} on {}: out of memory; close other programs that use it", action, name_));
  if (result != kSuccess) fail("cannot {} on {}: {}", action, name_, driver.describe(result));
}

void Context::wait(Stream stream) const {
  Result result = kNotReady;
  wait_until([&] { return (result = driver.cuStreamQuery(stream)) != kNotReady; }, time_limit_);
  if (result == kSuccess) return;
  lost_ = result;
  enter();
}

int Context::attribute(DeviceAttribute which) const {
  int value = 0;
  check(driver.cuDeviceGetAttribute(&value, which, device_), "read a property");
  return value;
}

Cleanup::~Cleanup() {
  if (context_.lost_ != kSuccess || context_.driver.cuCtxSetCurrent(context_.handle_) != kSuccess) return;
  for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
}

}  // namespace hone::gpu::cuda
