#include "backend/gpu/kernels/recurrent.h"

#include <fmt/core.h>

#include "base/numbers.h"

namespace hone::gpu {
namespace {

const Extent kEachSequence{Operand::count(Count::sequences), 1};

int key_quads(const op::DeltaRule& rule) { return ceil_div(rule.key_size, 32); }

}  // namespace

Code Conv1dKernel::code(const Settings& settings) const {
  Code code("conv1d.h", settings[Knob::threads]);
  const int slice = target().workload == Workload::one ? 1 : 16;
  code.define("SLICE_TOKENS", slice);
  code.define("TAPS", spec_.taps);
  code.call("Conv1d", "conv1d", ceil_div(spec_.channels, 4 * code.threads), kEachSequence,
            {Operand::count(Count::longest), slice});
  code.set("channels", spec_.channels);
  code.pass("x", spec_.x);
  code.pass("weights", spec_.weights);
  code.pass_result("result", spec_.result);
  code.pass("sequences", Operand::table(Count::sequences));
  code.pass("state_at", Operand::number(spec_.state_at), "uint");
  return code;
}

size_t DeltaSpec::state_bytes() const { return size_t{128} * key_quads(*rule) * rule->value_heads * rule->value_size; }

DeltaKernel::DeltaKernel(const Target& target, const DeltaSpec& spec) : Kernel(target), spec_(spec) {
  if (spec.rule->key_size % 4 != 0 || spec.rule->value_size % 4 != 0) unsupported(description());
}

std::string DeltaKernel::description() const {
  return fmt::format("delta rule {}x{}x{}", spec_.rule->value_heads, spec_.rule->key_size, spec_.rule->value_size);
}

std::vector<Choices> DeltaKernel::choices() const {
  const std::vector<int> staged = for_chunk()                          ? std::vector{32, 16, 64, 4}
                                  : target().workload == Workload::few ? std::vector{16, 4}
                                                                       : std::vector{1};
  return {{Knob::threads, {256, 64, 128, 512}}, {Knob::vectors, {1, 2, 4}}, {Knob::tile, staged}};
}

Cost DeltaKernel::cost(int tokens, int /*depth*/) const {
  const auto bytes = static_cast<double>(spec_.state_bytes());
  return {.bytes = 2 * bytes, .float_macs = tokens * bytes};
}

Code DeltaKernel::code(const Settings& settings) const {
  const op::DeltaRule& rule = *spec_.rule;
  Code code("delta.h", settings[Knob::threads]);
  const int columns = code.threads / 8 * settings[Knob::vectors];
  code.define("KEY_QUADS", key_quads(rule));
  code.define("COLUMNS", settings[Knob::vectors]);
  code.define("STAGED", settings[Knob::tile]);
  code.reserve_shared(settings[Knob::tile] * (256 * key_quads(rule) + 4 * columns + 16));
  code.call("Delta", "delta", rule.value_heads * ceil_div(rule.value_size, columns), kEachSequence);
  code.set("key_heads", rule.key_heads);
  code.set("value_heads", rule.value_heads);
  code.set("key_size", rule.key_size);
  code.set("value_size", rule.value_size);
  code.set("tiled", rule.head_order == op::DeltaRule::HeadOrder::tiled);
  code.pass("qkv", spec_.qkv);
  code.pass("a", spec_.a);
  code.pass("b", spec_.b);
  code.pass("decay_rates", spec_.decay_rates);
  code.pass("decay_biases", spec_.decay_biases);
  code.pass_result("result", spec_.result);
  code.pass("sequences", Operand::table(Count::sequences));
  code.pass("state_at", Operand::number(spec_.state_at), "uint");
  return code;
}

}  // namespace hone::gpu
