#include "backend/cpu/kernels/matmul.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cpu/kernels/packing.h"
#include "backend/cpu/kernels/rows.h"

namespace hone::cpu {

std::optional<abi::InputFormat> input_format(Type type) {
  if (!type_info(type).quantised()) return std::nullopt;
  return matmul_shape(type, 0, 0, 0).input();
}

size_t input_row_bytes(const abi::InputFormat& format, int width) {
  return round_up(width / format.block * format.block_bytes(), abi::kCacheLine);
}

std::string source_text(const abi::InputFormat& format) {
  return fmt::format("InputFormat{{.block = {}, .group = {}, .codes = {{{}, {}}}}}", format.block, format.group,
                     format.codes.zero, format.codes.top);
}

Epilogue Epilogue::residual() { return common()[0]; }

std::vector<Epilogue> Epilogue::common() {
  const plan::Operand row{.width = 2};  // any width but 1 gives the same text
  const Expr scaled = op::gate(activation::glu).expression + Expr::operand(2);
  return {{{op::add().expression, {row}}},
          {{op::gate(activation::swiglu).expression, {row}}, true},
          {{scaled, {{1}, row}}}};
}

std::string Epilogue::text() const {
  return (gated ? "const Floats x1 = gate; " : "") + expression_text(stage, 0, gated ? 1 : 0);
}

int MatmulKernel::index_of(const Epilogue& epilogue) const {
  return static_cast<int>(std::ranges::find(epilogues_, epilogue) - epilogues_.begin());
}

std::string MatmulKernel::name() const {
  const std::string experts =
      fmt::format(" {} {}/{}", spec_.routing == MatmulSpec::Routing::gather ? "to" : "from", spec_.used, spec_.experts);
  return fmt::format("matmul {} {}x{}{}{}", type_info(spec_.type).name, spec_.rows, spec_.columns,
                     spec_.gated ? " gated" : "", spec_.routing == MatmulSpec::Routing::dense ? "" : experts);
}

// The number of rows lies outside the inner loops, so matrices that differ only in that share a binary.
std::string MatmulKernel::instantiate(const Settings& settings) const {
  const abi::MatmulShape s = shape(settings);
  std::string constants = fmt::format("constexpr MatmulShape kShape{{.lanes = {}, .panels = {}, .columns = {},",
                                      s.lanes, s.panels, s.columns);
  if (s.element == abi::Element::quantised) {
    constants += fmt::format(
        R"(
    .block = {}, .group = {}, .code_bits = {}, .codes = {{{}, {}}}, .has_levels = {}, .levels = {{{}}},
    .factor_bits = {}, .scale_zero = {}, .has_min = {}, .d_is_bf16 = {},
    .signed_codes = {}, .paired = {}, .unit = {:a}F}};
HONE_EXPORT void hone_quantize(const float* row, void* out) {{ quantize_row<kShape.input(), kShape.columns>(row, out); }})",
        s.block, s.group, s.code_bits, s.codes.zero, s.codes.top, s.has_levels,
        fmt::join(s.levels, s.levels + (s.has_levels ? 16 : 0), ", "), s.factor_bits, s.scale_zero, s.has_min,
        s.d_is_bf16, s.signed_codes, s.paired, s.unit);
  } else {
    constants += fmt::format(" .element = Element{{{}}}}};", static_cast<int>(s.element));
  }
  constants +=
      "\nHONE_INLINE Floats epilogue(const MatmulArguments& call, int r, int column, Floats x0, Floats gate) {\n";
  for (size_t i = 0; i < epilogues_.size(); ++i)
    constants += fmt::format("  if (call.epilogue == {}) {{ {} }}\n", i, epilogues_[i].text());
  constants += "  return x0;\n}";
  return instance_text("matmul.h", constants,
                       fmt::format("Matmul<kShape, {}, {}, epilogue>", settings[Knob::tile], settings[Knob::unroll]),
                       "MatmulArguments");
}

std::vector<Workload> MatmulKernel::workloads() const { return {Workload::one, Workload::few, Workload::chunk}; }

std::vector<Choices> MatmulKernel::choices(Workload workload) const {
  int panels = 2;
  int tile = tier_.registers >= 32 ? 6 : 4;
  const TypeInfo& type = type_info(spec_.type);
  if (has_arm_tile()) {
    const bool crowded = !tier_.byte_dot || (type.block == 32 && type.scheme.has_min);  // these need more registers
    tile = crowded ? 4 : 6;
  } else if (tier_.registers >= 32 && type.scheme.group == 16) {
    panels = 1;  // these are dear to unpack, so more tokens should share each vector
    tile = 12;
  } else if (tier_.registers >= 32 && !type.quantised() && spec_.rows > 2 * abi::kWidestStripe) {
    panels = 4;  // floats need no second set of sums
  }
  const bool chunk = workload == Workload::chunk;
  return {{Knob::panels, {panels, 1, 2, 4}},
          {Knob::tile, workload == Workload::one ? std::vector{1} : std::vector{tile, 2, 3, 4, 6, 8, 12}},
          {Knob::unroll, {1, 2}},
          {Knob::prefetch, chunk ? std::vector{1024} : std::vector{1024, 0, 2048, 4096, 8192}},
          {Knob::split, {chunk ? 32 : 128, 32, 128, 512}}};
}

// Each result takes a register, or two in Arm's tile, and the operands need a few.
bool MatmulKernel::fits(const Settings& settings) const {
  return settings[Knob::panels] * settings[Knob::tile] <= tier_.registers * 3 / (has_arm_tile() ? 8 : 4);
}

bool MatmulKernel::has_arm_tile() const {
  return tier_.architecture == Architecture::arm64 && type_info(spec_.type).quantised();
}

abi::MatmulShape MatmulKernel::shape(const Settings& settings) const {
  abi::MatmulShape shape = matmul_shape(spec_.type, spec_.columns, tier_.lanes, settings[Knob::panels]);
  shape.signed_codes = has_arm_tile();
  shape.paired = has_arm_tile() && tier_.byte_matrix;
  return shape;
}

int MatmulKernel::stripes(const Settings& settings) const {
  return ceil_div(spec_.rows, tier_.lanes * settings[Knob::panels]);
}

size_t MatmulKernel::packed_bytes(const Settings& settings) const {
  return size_t{1} * stripes(settings) * shape(settings).stripe_bytes();
}

Work MatmulKernel::work(const Variant& variant, abi::MatmulArguments& call, int threads) const {
  const Settings& settings = variant.settings;
  call.stripes = stripes(settings);
  call.prefetch = settings[Knob::prefetch];
  const auto stripe_bytes = type_info(spec_.type).bytes(spec_.columns) * tier_.lanes * settings[Knob::panels];
  const auto wanted = static_cast<int>(settings[Knob::split] * kKiB / (stripe_bytes * (spec_.gated ? 2 : 1)));
  const auto grain = [&](int stripes) { return std::clamp(wanted, 1, ceil_div(stripes, 2 * threads)); };

  if (spec_.routing != MatmulSpec::Routing::scatter) {
    call.strip = call.stripes;
    return {variant.entry, &call, call.stripes * call.group_count, grain(call.stripes * call.group_count)};
  }
  // One task adds every expert's part of a strip, in the experts' order.
  call.strip = grain(call.stripes);
  return {variant.entry, &call, round_up(call.stripes, call.strip) * call.group_count, call.strip * call.group_count};
}

}  // namespace hone::cpu
