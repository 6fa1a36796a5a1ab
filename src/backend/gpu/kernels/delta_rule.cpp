#include "backend/gpu/kernels/delta_rule.h"

#include <fmt/core.h>

#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr int kChunkTokens = 16;
constexpr int kChunkThreads = 8 * kChunkTokens;

bool is_chunked(const Settings& settings) { return settings[Knob::stages] == 1; }
int key_quads(const op::DeltaRule& rule) { return ceil_div(rule.key_size, 32); }

}  // namespace

size_t DeltaKernel::state_bytes() const { return size_t{128} * key_quads(op_) * op_.output_width(); }

std::string DeltaKernel::description() const {
  return fmt::format("delta rule {}x{}x{}", op_.value_heads, op_.key_size, op_.value_size);
}

std::vector<Choices> DeltaKernel::choices(Workload /*workload*/) const {
  const std::vector<int> staged = for_many()                           ? std::vector{32, 16, 64, 4}
                                  : target().workload == Workload::few ? std::vector{16, 4}
                                                                       : std::vector{1};
  if (target().workload != Workload::chunk || target().exact || !device().features.matrices)
    return {{Knob::threads, {256, 64, 128, 512}}, {Knob::vectors, {1, 2, 4}}, {Knob::tile, staged}};
  return {{Knob::threads, {kChunkThreads, 64, 256, 512}},
          {Knob::vectors, {2, 1, 4}},
          {Knob::tile, {kChunkTokens, 32, 64, 4}},
          {Knob::stages, {1, 0}}};
}

bool DeltaKernel::allows(const Settings& settings) const {
  return !is_chunked(settings) || (settings[Knob::threads] == kChunkThreads && settings[Knob::tile] == kChunkTokens &&
                                   8 * device().tile >= device().lanes);
}

Traffic DeltaKernel::traffic(const Settings& settings, const StepSize& step) const {
  Traffic traffic = NodeKernel::traffic(settings, step);
  if (is_chunked(settings)) traffic.unit = Unit::half_matrices;
  return traffic;
}

Cost DeltaKernel::cost(int tokens, int /*depth*/) const {
  const auto bytes = static_cast<double>(state_bytes());
  return {.bytes = 2 * bytes, .float_macs = tokens * bytes};
}

Code DeltaKernel::chunked_code(int columns) const {
  const int keys = 32 * key_quads(op_);
  const int operands = (columns + 2 * kChunkTokens) * (2 * keys + 16) + (keys + columns) * 2 * kChunkTokens;
  const int products = 2 * kChunkTokens * (4 * (columns + kChunkTokens) + 16);
  const int strips = kChunkThreads / device().lanes * device().tile * 144;
  Code code("delta_chunked.h", kChunkThreads);
  code.reserve_shared(operands + kChunkTokens * (4 * columns + 8) + 16 + std::max(products, strips));
  return code;
}

Code DeltaKernel::recurrent_code(const Settings& settings, int columns) const {
  Code code("delta_rule.h", settings[Knob::threads]);
  code.define("STAGED", settings[Knob::tile]);
  code.reserve_shared(settings[Knob::tile] * (256 * key_quads(op_) + 4 * columns + 16));
  return code;
}

Code DeltaKernel::code(const Settings& settings) const {
  const int columns = settings[Knob::threads] / 8 * settings[Knob::vectors];
  Code code = is_chunked(settings) ? chunked_code(columns) : recurrent_code(settings, columns);
  code.define("KEY_QUADS", key_quads(op_));
  code.define("BLOCK_COLUMNS", columns);
  code.call("Delta", "delta", op_.value_heads * ceil_div(op_.value_size, columns), each_sequence());
  code.set("key_heads", op_.key_heads);
  code.set("value_heads", op_.value_heads);
  code.set("key_size", op_.key_size);
  code.set("value_size", op_.value_size);
  code.set("tiled", op_.head_order == op::DeltaRule::HeadOrder::tiled);
  pass_operands(code, {"qkv", "a", "b"}, {"decay_rates", "decay_biases"});
  pass_state(code);
  return code;
}

}  // namespace hone::gpu
