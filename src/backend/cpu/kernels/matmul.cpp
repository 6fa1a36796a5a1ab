#include "backend/cpu/kernels/matmul.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cpu/kernels/rows.h"

namespace hone::cpu {

std::optional<abi::InputFormat> input_format(const MatmulSpec& spec) {
  const abi::InputFormat format = matmul_shape(spec.type, spec.columns, 0, 0, spec.packing).input();
  return format.block > 1 ? std::optional(format) : std::nullopt;
}

size_t input_row_bytes(const abi::InputFormat& format, int width) {
  return round_up(width / format.block * format.block_bytes(), abi::kCacheLine);
}

std::string source_text(const abi::InputFormat& format) {
  return fmt::format("InputFormat{{.block = {}, .group = {}, .codes = {{{}, {}}}, .element = Element{{{}}}}}",
                     format.block, format.group, format.codes.zero, format.codes.top, static_cast<int>(format.element));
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
  const abi::MatmulShape s = shape({});
  const char* packing = s.grid.width != 0 ? " compact" : s.element == abi::Element::bf16_pairs ? " pairs" : "";
  return fmt::format("matmul {}{} {}x{}{}{}", type_info(spec_.type).name, packing, spec_.rows, spec_.columns,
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
    .factor_bits = {}, .scale_zero = {}, .has_min = {}, .d_is_bf16 = {}, .float_scales = {},
    .signed_codes = {}, .paired = {}, .grid = {{{}, {}, {}}}, .unit = {:a}F}};)",
        s.block, s.group, s.code_bits, s.codes.zero, s.codes.top, s.has_levels,
        fmt::join(s.levels, s.levels + (s.has_levels ? 16 : 0), ", "), s.factor_bits, s.scale_zero, s.has_min,
        s.d_is_bf16, s.float_scales, s.signed_codes, s.paired, s.grid.width, s.grid.index_bits, s.grid.sign_words,
        s.unit);
  } else {
    constants += fmt::format(" .element = Element{{{}}}, .block = {}}};", static_cast<int>(s.element), s.block);
  }
  if (input_format(spec_)) {
    constants += R"(
HONE_EXPORT void hone_quantize(const float* row, void* out) { quantize_row<kShape.input(), kShape.columns>(row, out); })";
  }
  constants +=
      "\nHONE_INLINE Floats epilogue(const MatmulArguments& call, int r, int column, Floats x0, Floats gate) {\n";
  for (size_t i = 0; i < epilogues_.size(); ++i)
    constants += fmt::format("  if (call.epilogue == {}) {{ {} }}\n", i, epilogues_[i].text());
  constants += "  return x0;\n}";
  return instance_text("matmul.h", constants,
                       fmt::format("Matmul<kShape, {}, {}, Staging{{{}}}, epilogue>", settings[Knob::tile],
                                   settings[Knob::unroll], settings[Knob::stages]),
                       "MatmulArguments");
}

std::vector<Workload> MatmulKernel::workloads() const { return {Workload::one, Workload::few, Workload::chunk}; }

std::vector<Choices> MatmulKernel::choices(Workload workload) const {
  int panels = 2;
  int tile = tier_.registers >= 32 ? 6 : 4;
  const TypeInfo& type = type_info(spec_.type);
  const bool dense = spec_.routing == MatmulSpec::Routing::dense;
  if (has_arm_tile()) {
    const bool crowded = !tier_.byte_dot || (type.block == 32 && type.scheme.has_min);  // these need more registers
    tile = crowded ? 4 : 6;
  } else if (tier_.registers >= 32 && type.scheme.group == 16) {
    panels = 1;  // two panels' scales would not fit in the registers, which slows decode
    tile = 12;
  } else if (tier_.registers >= 32 && !type.quantised() && spec_.rows > 2 * abi::kWidestStripe) {
    // Floats need no second set of sums. A small matrix needs narrow stripes, to have one for each of many threads.
    panels = spec_.rows > 8 * abi::kWidestStripe ? 4 : 2;
  }
  const bool chunk = workload == Workload::chunk;
  return {{Knob::panels, {panels, 1, 2, 4}},
          {Knob::tile, workload == Workload::one ? std::vector{1} : std::vector{tile, 2, 3, 4, 6, 8, 12}},
          {Knob::unroll, {1, 2}},
          {Knob::prefetch,
           chunk ? std::vector{1024} : std::vector{tier_.lanes >= 16 ? 4096 : 1024, 0, 1024, 2048, 4096, 8192}},
          {Knob::split,
           {spec_.routing == MatmulSpec::Routing::scatter ? 512
            : chunk                                       ? 32
                                                          : 128,
            32, 128, 512}},
          {Knob::stages, staging_choices(workload)},
          {Knob::block, chunk && dense ? std::vector{256, 128, 512, 4096} : std::vector{0}}};
}

// Staged codes are read from the second-level cache. That pays where 16 registers leave a tile too few tokens to share
// their unpacking.
std::vector<int> MatmulKernel::staging_choices(Workload workload) const {
  constexpr int kMostColumns = 32768;  // a staged stripe is on the stack
  const TypeInfo& type = type_info(spec_.type);
  if (!type.quantised() || has_arm_tile() || workload == Workload::one || spec_.columns > kMostColumns) return {0};
  const int headers = type.scheme.factor_bits > 0 ? 1 : 0;
  if (workload == Workload::few) return {0, headers};
  const bool crowded = tier_.registers < 32 && type.scheme.code_bits < 8 && spec_.routing == MatmulSpec::Routing::dense;
  const int usual = crowded ? 2 : headers;
  return headers != 0 ? std::vector{usual, 0, 1, 2} : std::vector{usual, 0, 2};
}

// Each result takes a register, or two in Arm's tile, and the operands need a few.
bool MatmulKernel::fits(const Settings& settings) const {
  return settings[Knob::panels] * settings[Knob::tile] <= tier_.registers * 3 / (has_arm_tile() ? 8 : 4);
}

bool MatmulKernel::has_arm_tile() const {
  return tier_.architecture == Architecture::arm64 && type_info(spec_.type).quantised();
}

abi::MatmulShape MatmulKernel::shape(const Settings& settings) const {
  abi::MatmulShape shape = matmul_shape(spec_.type, spec_.columns, tier_.lanes, settings[Knob::panels], spec_.packing);
  shape.signed_codes = has_arm_tile();
  shape.paired = has_arm_tile() && tier_.byte_matrix && shape.grid.width == 0;
  return shape;
}

int MatmulKernel::stripes(const Settings& settings) const {
  return ceil_div(spec_.rows, tier_.lanes * settings[Knob::panels]);
}

size_t MatmulKernel::packed_bytes(const Settings& settings) const {
  return size_t{1} * stripes(settings) * shape(settings).stored_stripe_bytes();
}

void MatmulKernel::block_tokens(const Variant& variant, int tokens, int heads, int threads,
                                std::vector<abi::MatmulGroup>& groups) const {
  constexpr int kFewestTokens = 48;   // in a block, or the weights would come from memory faster than it can give them
  constexpr int kPiecesAThread = 16;  // so that the threads end together
  const Settings& settings = variant.settings;
  const int tile = settings[Knob::tile];
  const int tiles = ceil_div(tokens, tile);
  int blocks = 1;
  if (settings[Knob::block] != 0) {
    const auto format = input_format(spec_);
    const size_t row_bytes = format ? input_row_bytes(*format, spec_.columns) : sizeof(float) * spec_.columns;
    const auto for_cache = static_cast<int>(ceil_div(tokens * row_bytes, settings[Knob::block] * kKiB));
    const int for_threads = ceil_div(kPiecesAThread * threads, heads * stripes(settings));
    blocks = std::max(std::min(for_cache, ceil_div(tokens, kFewestTokens)), std::min(for_threads, tiles));
  }
  groups.clear();
  for (int block = 0, first = 0; block < blocks; ++block) {
    const int end = std::min(tokens, tiles * (block + 1) / blocks * tile);
    for (int head = 0; head < heads; ++head) groups.push_back({head, first, end - first});
    first = end;
  }
}

Work MatmulKernel::work(const Variant& variant, abi::MatmulArguments& call, int threads) const {
  const Settings& settings = variant.settings;
  call.stripes = stripes(settings);
  call.grid = grid_.data();
  call.prefetch = settings[Knob::prefetch];
  const auto stripe_bytes = type_info(spec_.type).bytes(spec_.columns) * tier_.lanes * settings[Knob::panels];
  const auto wanted = static_cast<int>(settings[Knob::split] * kKiB / (stripe_bytes * (spec_.gated ? 2 : 1)));
  const auto grain = [&](int stripes) {
    return std::clamp(wanted, 1, ceil_div(stripes, (threads > 2 ? 16 : 2) * threads));
  };

  if (spec_.routing != MatmulSpec::Routing::scatter) {
    call.strip = call.stripes;
    return {variant.entry, &call, call.stripes * call.group_count, grain(call.stripes * call.group_count)};
  }
  // One task adds every expert's part of a strip, in the experts' order.
  call.strip = grain(call.stripes);
  return {variant.entry, &call, round_up(call.stripes, call.strip) * call.group_count, call.strip * call.group_count};
}

}  // namespace hone::cpu
