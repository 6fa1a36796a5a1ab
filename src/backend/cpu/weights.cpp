#include "backend/cpu/weights.h"

#include <algorithm>

#include "backend/cpu/kernels/packing.h"
#include "base/topology.h"

namespace hone::cpu {

Weights::Weights(const Program& program, std::optional<int> expert_slots) {
  size_t bytes = 0;
  for (const Part& part : program.plan().parts()) {
    const auto* matmul = std::get_if<part::Matmul>(&part.what);
    if (matmul == nullptr) continue;
    const Compiled& compiled = *program.compiled(part);
    const auto& kernel = static_cast<const MatmulKernel&>(*compiled.kernel);
    const Settings& settings = compiled.variants[Workload::one].settings;
    for (const Matrix* matrix : {matmul->weight, matmul->gate}) {
      if (matrix == nullptr) continue;
      const bool streamed = expert_slots && matmul->spec.routing != MatmulSpec::Routing::dense;
      const int slots = streamed ? std::min(*expert_slots, matrix->count) : matrix->count;
      placed_[matrix] = {kernel.shape(settings), kernel.stripes(settings), bytes, slots, streamed};
      bytes += round_up<size_t>(kernel.packed_bytes(settings) * slots, abi::kCacheLine);
    }
  }
  memory_ = Reservation(bytes, Reservation::Pages::huge);
  interleave_over_nodes(memory_.data(), bytes);
}

void Weights::load(ThreadPool& pool) {
  constexpr size_t kTaskBytes = 512 * kKiB;  // read, then packed while it is still in the cache
  struct Task {
    const Matrix* matrix;
    int expert;
    int first_row;
    int rows;
    size_t offset;
  };
  std::vector<Task> tasks;
  for (const auto& [matrix, placed] : placed_) {
    if (placed.streamed) continue;
    const size_t stripe_bytes = placed.shape.stored_stripe_bytes();
    const auto step = static_cast<int>(ceil_div(kTaskBytes, stripe_bytes));
    for (int expert = 0; expert < matrix->count; ++expert) {
      for (int stripe = 0; stripe < placed.stripes; stripe += step) {
        const int row = stripe * placed.shape.stripe_rows();
        tasks.push_back({matrix, expert, row, std::min(step * placed.shape.stripe_rows(), matrix->rows - row),
                         placed.offset + stripe_bytes * (expert * placed.stripes + stripe)});
      }
    }
  }
  std::ranges::sort(tasks, {}, &Task::offset);

  pool.run(static_cast<int>(tasks.size()), [&](int index) {
    const auto& [matrix, expert, first_row, rows, offset] = tasks[index];
    const auto stored = std::make_unique_for_overwrite<std::byte[]>(rows * matrix->row_bytes());
    matrix->read_rows(expert, first_row, rows, stored.get());
    pack(*matrix, expert, first_row, rows, stored.get());
  });
}

void Weights::pack(const Matrix& matrix, int slot, int first, int rows, const std::byte* stored) const {
  const Placed& placed = placed_.at(&matrix);
  const abi::MatmulShape& shape = placed.shape;
  const size_t stripes_before = size_t{1} * slot * placed.stripes + first / shape.stripe_rows();
  char* stripe = reinterpret_cast<char*>(memory_.data()) + placed.offset + stripes_before * shape.stored_stripe_bytes();
  for (int row = 0; row < rows; row += shape.stripe_rows(), stripe += shape.stored_stripe_bytes()) {
    pack_stripe(shape, matrix.type, stored + row * matrix.row_bytes(), std::min(shape.stripe_rows(), rows - row),
                stripe);
  }
}

const char* Weights::find(const Matrix* matrix) const {
  return matrix != nullptr ? reinterpret_cast<char*>(memory_.data()) + placed_.at(matrix).offset : nullptr;
}

}  // namespace hone::cpu
