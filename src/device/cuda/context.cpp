#include "device/cuda/context.h"

#include "base/fail.h"
#include "device/drivers.h"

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
  key_ = fmt::format("cuda {}", static_cast<void*>(handle_));
}

// The driver resets the context when its last user has gone. That would wait for a hung kernel.
Context::~Context() {
  if (!is_stuck(key_)) driver.cuDevicePrimaryCtxRelease_v2(device_);
}

void Context::enter() const {
  require_not_stuck(key_);
  if (lost_ != kSuccess) lose(lost_);
  check(driver.cuCtxSetCurrent(handle_), "work");
}

void Context::check(Result result, std::string_view action) const {
  if (is_sticky(result)) lose(result);
  if (result == kOutOfMemory) {
    throw OutOfMemory(fmt::format("cannot {} on {}: out of memory; close other programs that use it", action, name_));
  }
  if (result != kSuccess) fail("cannot {} on {}: {}", action, name_, driver.describe(result));
}

void Context::wait(Stream stream, std::chrono::milliseconds spin) const {
  Result result = kNotReady;
  if (!wait_until([&] { return (result = driver.cuStreamQuery(stream)) != kNotReady; }, time_limit_, spin)) {
    mark_stuck(key_, fmt::format("{} did not finish its work in {:g} s", name_, time_limit_.count() / 1000.0));
    require_not_stuck(key_);
  }
  if (result != kSuccess) lose(result);
}

void Context::lose(Result result) const {
  lost_ = result;
  throw Lost(fmt::format("{} has failed ({})", name_, driver.describe(result)));
}

int Context::attribute(DeviceAttribute which) const {
  int value = 0;
  check(driver.cuDeviceGetAttribute(&value, which, device_), "read a property");
  return value;
}

Cleanup::~Cleanup() {
  if (is_stuck(context_.key_)) return;
  context_.driver.cuCtxSetCurrent(context_.handle_);
  for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
}

}  // namespace hone::gpu::cuda
