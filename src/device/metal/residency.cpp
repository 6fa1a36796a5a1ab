#include "device/metal/residency.h"

#include <utility>

#include "base/fail.h"

namespace hone::gpu::metal {
namespace {

struct Range {
  Number location;
  Number length;
};

// macOS never frees a set's memory in a process that has given the GPU no work at all (Apple's FB23959296).
void submit_any_work(const Runtime& objc, Id device, Id queue) {
  const Owned buffer = objc.make(device, "newBufferWithLength:options:", Number{4}, Number{0});
  if (!buffer) return;
  const Id commands = objc.send<Id>(queue, "commandBuffer");
  const Id encoder = objc.send<Id>(commands, "blitCommandEncoder");
  objc.send(encoder, "fillBuffer:range:value:", buffer.get(), Range{0, 4}, uint8_t{0});
  objc.send(encoder, "endEncoding");
  objc.send(commands, "commit");
}

}  // namespace

Residency::Residency(const Runtime& objc, Id device, Id queue, Renewal renewal)
    : objc_(objc),
      renewal_(renewal),
      set_(objc.make(device, "newResidencySetWithDescriptor:error:",
                     objc.make(objc.find_class("MTLResidencySetDescriptor"), "new").get(), static_cast<Id*>(nullptr))) {
  if (!set_) fail("Metal cannot keep memory resident here, as in a virtual machine");
  objc.send(queue, "addResidencySet:", set_.get());
  submit_any_work(objc, device, queue);
  renewer_ = std::jthread([this](const std::stop_token& stop) { renew(stop); });
}

Residency::~Residency() {
  renewer_ = {};  // stops it, and waits
  const Owned pool = objc_.pool();
  objc_.send(set_.get(), "endResidency");
}

void Residency::add(Id buffer) {
  change("addAllocation:", buffer);
  keep_alive();
}

void Residency::remove(Id buffer) { change("removeAllocation:", buffer); }

void Residency::keep_alive() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (std::exchange(wanted_until_, now + renewal_.idle_limit) <= now) changed_.notify_one();
}

void Residency::change(const char* how, Id buffer) {
  const Owned pool = objc_.pool();
  const std::lock_guard lock(mutex_);
  objc_.send(set_.get(), how, buffer);
  objc_.send(set_.get(), "commit");
}

void Residency::renew(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return Clock::now() < wanted_until_; }) && !stop.stop_requested()) {
    const Owned pool = objc_.pool();
    objc_.send(set_.get(), "requestResidency");
    changed_.wait_for(lock, stop, renewal_.interval, [] { return false; });
  }
}

}  // namespace hone::gpu::metal
