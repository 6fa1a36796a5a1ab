#include "backend/gpu/kernels/delta_rule.h"

#include <fmt/core.h>

#include "base/numbers.h"

namespace hone::gpu {
namespace {

int key_quads(const op::DeltaRule& rule) { return ceil_div(rule.key_size, 32); }

}  // namespace

size_t DeltaKernel::state_bytes() const { return size_t{128} * key_quads(op_) * op_.output_width(); }

std::string DeltaKernel::description() const {
  return fmt::format("delta rule {}x{}x{}", op_.value_heads, op_.key_size, op_.value_size);
}

std::vector<Choices> DeltaKernel::choices(Workload /*workload*/) const {
  const std::vector<int> staged = for_chunk()                          ? std::vector{32, 16, 64, 4}
                                  : target().workload == Workload::few ? std::vector{16, 4}
                                                                       : std::vector{1};
  return {{Knob::threads, {256, 64, 128, 512}}, {Knob::vectors, {1, 2, 4}}, {Knob::tile, staged}};
}

Cost DeltaKernel::cost(int tokens, int /*depth*/) const {
  const auto bytes = static_cast<double>(state_bytes());
  return {.bytes = 2 * bytes, .float_macs = tokens * bytes};
}

Code DeltaKernel::code(const Settings& settings) const {
  Code code("delta_rule.h", settings[Knob::threads]);
  const int columns = code.threads / 8 * settings[Knob::vectors];
  code.define("KEY_QUADS", key_quads(op_));
  code.define("COLUMNS", settings[Knob::vectors]);
  code.define("STAGED", settings[Knob::tile]);
  code.reserve_shared(settings[Knob::tile] * (256 * key_quads(op_) + 4 * columns + 16));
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
