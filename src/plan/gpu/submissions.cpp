#include "plan/gpu/submissions.h"

#include "device/lost.h"
#include "device/out_of_memory.h"
#include "plan/gpu/load.h"

namespace hone::gpu {
namespace {

template <class Call>
void blaming_kernels(const Call& call) {
  try {
    call();
  } catch (const Lost&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw KernelFault(error.what());
  }
}

}  // namespace

void Submissions::add(Launch launch, double load) {
  if (all_.empty() || all_.back().load + load > 1) all_.emplace_back();
  all_.back().launches.push_back(std::move(launch));
  all_.back().load += load;
}

void Submissions::record() {
  if (!device_->properties().features.recordings) return;
  for (Submission& next : all_) {
    if (!next.recording) blaming_kernels([&] { next.recording = device_->record(next.launches); });
  }
}

void Submissions::run() const {
  for (const Submission& next : all_)
    blaming_kernels([&] { next.recording ? device_->replay(*next.recording) : device_->run(next.launches); });
}

}  // namespace hone::gpu
