#include "backend/gpu/cpu_experts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "backend/gpu/kernels/packing.h"
#include "backend/random_graph.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr uint32_t kForCpu = ChoiceRecord::kForCpu;

abi::PlaneMatrix plane_matrix(const Matrix& matrix, size_t offset, const std::vector<float>& bias) {
  const Planes planes = planes_of(matrix);
  const auto at = [&](size_t plane) { return static_cast<abi::Size>(offset) + static_cast<abi::Size>(plane); };
  return {matrix.rows,
          matrix.columns,
          at(0),
          at(planes.second),
          at(planes.single),
          at(planes.factors),
          at(planes.blocks),
          bias.empty() ? nullptr : bias.data(),
          matrix.scales.empty() ? nullptr : matrix.scales.data()};
}

// Sorts the CPU's entries by expert.
void list_misses(const op::Moe& op, const std::byte* weights, const CpuExperts::Step& step,
                 CpuExperts::Scratch& lists) {
  const size_t expert_bytes = layout_of(op).bytes;
  lists.next.assign(op.up.count, 0);
  for (const auto& [expert, weight] : step.choices) {
    if (expert >= kForCpu) ++lists.next[expert - kForCpu];
  }
  lists.experts.clear();
  int total = 0;
  for (int expert = 0; expert < op.up.count; ++expert) {
    const int count = std::exchange(lists.next[expert], total);
    if (count > 0)
      lists.experts.push_back({reinterpret_cast<const char*>(weights + expert * expert_bytes), expert, total, count});
    total += count;
  }
  lists.entries.resize(total);
  for (int i = 0; const auto& [expert, weight] : step.choices) {
    if (expert >= kForCpu) lists.entries[lists.next[expert - kForCpu]++] = {i / op.used, weight};
    ++i;
  }
}

void run_experts(abi::Entry* entry, const op::Moe& op, const std::byte* weights, const CpuExperts::Step& step,
                 CpuExperts::Scratch& scratch, ThreadPool& pool) {
  list_misses(op, weights, step, scratch);
  const int tokens = static_cast<int>(step.choices.size()) / op.used;
  if (scratch.entries.empty() && tokens <= kFewTokens) return void(std::fill_n(step.out, tokens * op.down.rows, 0));

  const ExpertLayout layout = layout_of(op);
  const int hidden_bytes = row_bytes(Form::bytes, op.up.rows);
  scratch.hidden.resize(scratch.entries.size() * hidden_bytes + abi::kPlaneSlack);
  abi::PlaneArguments call{
      .up = plane_matrix(op.up, layout.up, op.up_bias),
      .gate = op.gated() ? plane_matrix(op.gate, layout.gate, op.gate_bias) : abi::PlaneMatrix{},
      .down = plane_matrix(op.down, layout.down, op.down_bias),
      .experts = scratch.experts.data(),
      .expert_count = static_cast<int>(scratch.experts.size()),
      .entries = scratch.entries.data(),
      .tokens = tokens,
      .x = {reinterpret_cast<char*>(const_cast<std::byte*>(step.x)), row_bytes(Form::bytes, op.up.columns)},
      .hidden = {scratch.hidden.data(), hidden_bytes},
      .out = {reinterpret_cast<char*>(step.out), row_bytes(Form::floats, op.down.rows)}};
  launch({pool}, hone::Work{entry, &call, call.expert_count * op.up.rows / 32});
  call.adding = true;
  launch({pool}, hone::Work{entry, &call, op.down.rows / 32, std::max(1, op.down.rows / 32 / (2 * pool.threads()))});
}

std::string format_text(Type type) {
  const Scheme& scheme = type_info(type).scheme;
  std::array<uint8_t, 16> levels{};
  std::ranges::copy(scheme.levels, levels.begin());
  return fmt::format("PlaneFormat{{{}, {}, {}, {{{}}}, {}, {}, {}, {}, {}, {}, {:a}F}}", scheme.code_bits,
                     scheme.code_bits == 8 ? 0 : scheme.zero, !scheme.levels.empty(), fmt::join(levels, ", "),
                     scheme.group, scheme.has_min, scheme.factor_bits > 0 && !scheme.float_scales, scheme.d_is_bf16,
                     scheme.float_scales, scheme.scale_zero, scheme.unit);
}

// A row of whole numbers below 128, whose scales are 1/64, in the form of source/packed.h.
void pack_row(std::span<const int8_t> x, std::byte* out) {
  for (size_t unit = 0; unit < x.size() / 32; ++unit) {
    struct {
      float scale = 1.0F / 64;
      std::array<uint16_t, 2> sums{};
    } facts;
    for (size_t h = 0; h < 2; ++h) {
      const auto half = x.subspan(32 * unit + 16 * h, 16);
      std::memcpy(out + h * x.size() / 2 + 16 * unit, half.data(), 16);
      facts.sums[h] = to_f16(std::accumulate(half.begin(), half.end(), 0.0F));
    }
    std::memcpy(out + x.size() + 8 * unit, &facts, 8);
  }
}

class PlaneExpertsKernel final : public cpu::Kernel {
 public:
  explicit PlaneExpertsKernel(const op::Moe& op) : op_(op) {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("cached experts {} {} {}", type_info(op_.up.type).name, type_info(op_.gate.type).name,
                       type_info(op_.down.type).name);
  }

  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    const std::string activation =
        fmt::format("constexpr auto kActivation = [](Floats x0, Floats x1) {{ return Floats({}); }};",
                    op_.hidden().expression.text());
    const std::string type =
        fmt::format("PlaneExperts<{}, {}, {}, kActivation>", format_text(op_.up.type),
                    format_text(op_.gated() ? op_.gate.type : op_.up.type), format_text(op_.down.type));
    return cpu::instance_text("plane_experts.h", activation, type, "PlaneArguments");
  }

  // Rows that end within a vector, and more tokens than a tile.
  [[nodiscard]] bool check(const cpu::Variant& variant) const override {
    constexpr int kExperts = 3;
    constexpr int kTokens = 7;
    constexpr int kResults = 64;
    const int width = 3 * std::max(type_info(op_.up.type).block, type_info(op_.gate.type).block);
    const int hidden = round_up(96, type_info(op_.down.type).block);
    RandomGraph random;
    const op::Moe op{.gate = op_.gated() ? random.matrix(op_.gate.type, hidden, width, kExperts) : Matrix{},
                     .up = random.matrix(op_.up.type, hidden, width, kExperts),
                     .down = random.matrix(op_.down.type, kResults, hidden, kExperts),
                     .used = 2,
                     .activation = op_.activation,
                     .gate_bias = random.floats(op_.gated() ? kExperts * hidden : 0),
                     .down_bias = random.floats(kExperts * kResults, 0, 0.1F)};
    std::vector<std::byte> weights(kExperts * layout_of(op).bytes + abi::kPlaneSlack);
    for (int expert = 0; expert < kExperts; ++expert) pack(op, expert, &weights[expert * layout_of(op).bytes]);

    const size_t stride = row_bytes(Form::bytes, width);
    std::vector<std::byte> x(kTokens * stride + abi::kPlaneSlack);
    std::vector<ChoiceRecord> choices;
    std::vector<float> expected(size_t{kTokens} * kResults);
    for (size_t token = 0; token < kTokens; ++token) {
      std::vector<float> row = random.floats(width);
      std::vector<int8_t> bytes;
      for (float& value : row)
        value =
            static_cast<float>(bytes.emplace_back(static_cast<int8_t>(std::clamp(64 * value, -127.0F, 127.0F)))) / 64;
      pack_row(bytes, &x[token * stride]);
      const std::vector<float> logits = random.floats(kExperts);
      for (const auto& [expert, weight] : op.route(logits)) choices.push_back({kForCpu + expert, weight});
      op.reference({{row, logits}, std::span(expected).subspan(token * kResults, kResults)});
    }

    std::vector<float> out(expected.size(), NAN);
    CpuExperts::Scratch scratch;
    ThreadPool pool(1);
    run_experts(variant.entry, op, weights.data(), {choices, x.data(), out.data()}, scratch, pool);
    RelativeError error;
    error.add(out, expected);
    return error.value() < 0.03;
  }

 private:
  const op::Moe& op_;
};

}  // namespace

CpuExperts::CpuExperts(std::span<const op::Moe* const> layers, ThreadPool& pool, std::span<const Tier> tiers)
    : pool_(pool), layers_(layers.begin(), layers.end()) {
  std::deque<PlaneExpertsKernel> kernels;
  std::vector<cpu::KernelCache::Wanted> wanted;
  for (const op::Moe* layer : layers) wanted.push_back({&kernels.emplace_back(*layer)});
  for (const Tier& tier : tiers) {
    variants_ = cpu::KernelCache(Compiler(tier)).load(wanted, pool);
    if (std::ranges::all_of(variants_, &cpu::Variant::entry)) return;
  }
  fail("no kernel for the CPU's part of the experts gives right results; please report this");
}

void CpuExperts::compute(int layer, const std::byte* weights, const Step& step) {
  run_experts(variants_[layer].entry, *layers_[layer], weights, step, scratch_, pool_);
}

}  // namespace hone::gpu
