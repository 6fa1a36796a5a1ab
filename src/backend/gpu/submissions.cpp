#include "backend/gpu/submissions.h"

#include <utility>

namespace hone::gpu {
namespace {

template <class Call>
void blaming_kernels(const Call& call) {
  try {
    call();
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    throw KernelFault(error.what());
  }
}

}  // namespace

void Submissions::add(const Work& work) {
  if (work.load <= 1 || !work.code->ranged())
    return append(work, {{0, work.first_y}, work.code->blocks(work.counts), work.load});
  for (const Code::Call& call : work.code->calls()) {
    const std::array blocks{call.blocks, call.y.blocks(work.counts), call.z.blocks(work.counts)};
    // Work is even along y only where that follows a count: an expert may have any number of tokens.
    const bool y_too = call.y.count && blocks[1] > 1;
    // The last block counts as a full one.
    const double padding =
        y_too ? 1.0 * blocks[1] * call.y.each / work.counts[static_cast<Count>(call.y.count.index)] : 1;
    split(work, {{call.first, work.first_y}, blocks, work.load * call.weight * call.blocks * padding}, y_too, 0);
  }
}

// In halves, along x and y alternately, so that each range reads little of either operand.
void Submissions::split(const Work& work, const Range& range, bool y_too, int axis) {
  const std::array divisible{range.blocks[0] > 1, y_too && range.blocks[1] > 1};
  if (!divisible[axis]) axis = 1 - axis;
  if (range.load <= 1 || !divisible[axis]) return append(work, range);
  const int whole = range.blocks[axis];
  Range half = range;
  for (const int blocks : {whole / 2, whole - whole / 2}) {
    half.blocks[axis] = blocks;
    half.load = range.load * blocks / whole;
    split(work, half, y_too, 1 - axis);
    half.first[axis] += blocks;
  }
}

void Submissions::append(const Work& work, const Range& range) {
  Launch launch{
      .module = work.module, .blocks = range.blocks, .arguments = work.arguments, .awaits_tasks = work.awaits_host};
  if (work.code->ranged()) launch.arguments[0] = range.first[0] | static_cast<uint64_t>(range.first[1]) << 32;
  add(std::move(launch), range.load);
}

void Submissions::add(Launch launch, double load) {
  if (all_.empty() || all_.back().on_host || all_.back().load + load > 1) all_.emplace_back();
  all_.back().load += load;
  all_.back().launches.push_back(std::move(launch));
}

void Submissions::hand_over(std::function<void()> on_host) {
  if (!device_->properties().features.handovers || all_.empty() || all_.back().on_host ||
      all_.back().launches.back().task)
    return add(std::move(on_host));
  all_.back().launches.back().task = [work = std::move(on_host), failure = failure_] {
    try {
      if (!*failure) work();
    } catch (...) {
      *failure = std::current_exception();
    }
  };
}

Submissions::Tally Submissions::tally() const {
  Tally tally;
  for (const Submission& next : all_) {
    tally.waits += next.on_host ? 0 : 1;
    tally.launches += static_cast<int>(next.launches.size());
    for (const Launch& launch : next.launches) tally.handovers += launch.task ? 1 : 0;
  }
  return tally;
}

void Submissions::record() {
  if (!device_->properties().features.recordings) return;
  for (Submission& next : all_) {
    if (!next.recording && !next.on_host) blaming_kernels([&] { next.recording = device_->record(next.launches); });
  }
}

void Submissions::run() const {
  for (const Submission& next : all_) {
    const auto submit = [&] { next.recording ? device_->replay(*next.recording) : device_->run(next.launches); };
    next.on_host ? next.on_host() : blaming_kernels(submit);
    if (*failure_) std::rethrow_exception(std::exchange(*failure_, nullptr));
  }
}

}  // namespace hone::gpu
