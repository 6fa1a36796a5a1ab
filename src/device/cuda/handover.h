#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "device/cuda/memory.h"

namespace hone::gpu::cuda {

// Lets the host run the tasks of a stream's launches while the stream goes on. Two counters lie in main memory: the
// card writes how many tasks may start, and waits for how many have returned.
class Handover {
 public:
  using Task = std::function<void()>;

  explicit Handover(const Context& context) : context_(context), counters_(context, 2 * kLine, Place::host) {}

  // These put the card's side into a stream.
  [[nodiscard]] Result post(Stream stream, uint32_t tasks) const;
  [[nodiscard]] Result await(Stream stream, uint32_t tasks) const;

  // Calls `enqueue`, and each task as the stream reaches it. Returns what `enqueue` did, with the stream free to go on
  // to its end. If it fails or hangs before some task, the result is an error too.
  Result run(Stream stream, const std::function<Result()>& enqueue, std::span<const Task> tasks);

 private:
  static constexpr size_t kLine = 128;

  [[nodiscard]] std::atomic_ref<uint32_t> posted() const { return counter(0); }
  [[nodiscard]] std::atomic_ref<uint32_t> returned() const { return counter(kLine); }
  [[nodiscard]] std::atomic_ref<uint32_t> counter(size_t at) const {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(counters_.host + at));
  }

  const Context& context_;
  CudaMemory counters_;
};

}  // namespace hone::gpu::cuda
