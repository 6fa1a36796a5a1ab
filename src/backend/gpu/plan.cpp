#include "backend/gpu/plan.h"

#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/kernels/packing.h"
#include "base/numbers.h"
#include "base/overloaded.h"

namespace hone::gpu {

size_t Constant::bytes() const {
  const size_t bytes = std::visit(Overloaded{
                                      [](const Matrix* matrix) { return planes_of(*matrix).bytes * matrix->count; },
                                      [](const std::vector<float>& floats) { return 4 * floats.size(); },
                                      [](size_t room) { return room; },
                                  },
                                  what);
  return round_up<size_t>(bytes, 256);
}

Operand Constants::add(const void* address, size_t number, Constant constant) {
  const auto [entry, is_new] = index_.try_emplace({address, number}, all_.size());
  if (is_new) all_.push_back(std::move(constant));
  return {Operand::Kind::constant, entry->second};
}

std::span<const Stage> Plan::sections(Section first, Section last) const {
  return {std::ranges::lower_bound(launches, int{first}, {}, &Stage::section),
          std::ranges::upper_bound(launches, int{last}, {}, &Stage::section)};
}

size_t Plans::device_bytes(const Options& options) const {
  size_t bytes = all.back().memory_bytes[kKept];
  for (int table = 0; table < kTables; ++table) bytes += table_bytes(table, options);
  for (const Plan& plan : all) bytes += plan.memory_bytes[kDevice];
  return bytes;
}

bool on_tiles(const Target& target, const Options& options, const Matrix& weight) {
  return options.cache_bits < 32 && GemmKernel::serves(target, weight);
}

int table_capacity(Count table, const Options& options) {
  if (table == Count::outputs) return options.step_outputs;
  if (table == Count::drafts) return kStepDrafts;
  if (table == Count::pages) return kMostPages;
  return options.step_tokens + (table == Count::splits || table == Count::window_splits ? kSpareSplits : 0);
}

size_t table_bytes(int table, const Options& options) {
  return round_up<size_t>(size_t{1} * table_capacity(static_cast<Count>(table), options) * kRecordBytes[table], 256);
}

}  // namespace hone::gpu
