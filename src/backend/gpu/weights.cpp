#include "backend/gpu/weights.h"

#include <algorithm>

#include "backend/gpu/kernels/packing.h"
#include "base/numbers.h"

namespace hone::gpu {

// In several allocations, since drivers limit the size of one.
Weights::Weights(Device& device, std::span<const Constant> constants) {
  constexpr size_t kPieceBytes = kGiB;
  for (size_t first = 0; first < constants.size(); first = places_.size()) {
    size_t bytes = 0;
    for (const Constant& constant : constants.subspan(first)) {
      if (bytes > 0 && bytes + constant.bytes() > kPieceBytes) break;
      places_.push_back({nullptr, std::exchange(bytes, bytes + constant.bytes())});
    }
    memory_.push_back(device.allocate(bytes, Place::device));
    for (Spot& spot : std::span(places_).subspan(first)) spot.memory = memory_.back().get();
  }
}

void Weights::load(Device& device, std::span<const Constant> constants, ThreadPool& pool) {
  constexpr size_t kTaskBytes = 8 * kMiB;
  struct Task {
    const Matrix* matrix;
    int first_expert;
    int experts;
    Spot spot;
  };
  std::vector<Task> tasks;
  for (size_t i = 0; i < constants.size(); ++i) {
    const auto& [memory, offset] = places_[i];
    if (const auto* floats = std::get_if<std::vector<float>>(&constants[i].what)) {
      std::vector<float> padded = *floats;
      padded.resize(round_up<size_t>(padded.size(), 4));
      device.upload(*memory, offset, std::as_bytes(std::span(padded)));
      continue;
    }
    if (std::holds_alternative<size_t>(constants[i].what)) continue;
    const Matrix* matrix = std::get<const Matrix*>(constants[i].what);
    const size_t bytes = planes_of(*matrix).bytes;
    const auto step = static_cast<int>(ceil_div(kTaskBytes, bytes));
    for (int expert = 0; expert < matrix->count; expert += step)
      tasks.push_back({matrix, expert, std::min(step, matrix->count - expert), {memory, offset + expert * bytes}});
  }

  // The largest, which gives the logits, comes last in the graph and should start first.
  pool.run(static_cast<int>(tasks.size()), [&](int index) {
    const auto& [matrix, first, experts, spot] = tasks[tasks.size() - 1 - index];
    const size_t bytes = planes_of(*matrix).bytes;
    std::vector<std::byte> staged(spot.memory->host != nullptr ? 0 : experts * bytes);
    std::byte* out = staged.empty() ? spot.memory->host + spot.offset : staged.data();
    for (int i = 0; i < experts; ++i) pack(*matrix, first + i, out + i * bytes);
    if (!staged.empty()) device.upload(*spot.memory, spot.offset, staged);
  });
}

}  // namespace hone::gpu
