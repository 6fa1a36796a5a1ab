#include "backend/cpu/kernels/encoder_attention.h"

#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {

EncoderAttentionKernel::EncoderAttentionKernel(Tier tier, const op::Attention& op, bool bf16)
    : tier_(std::move(tier)),
      op_(op),
      shape_{.heads = op.heads,
             .kv_heads = op.kv_heads,
             .head_size = op.head_size,
             .terms = bf16 && op.head_size % 2 == 0 ? 2 : 1,
             .window = op.window,
             .causal = op.mask == op::Attention::Mask::bidirectional ? 0 : 1,
             .scale = op.scale} {}

std::string EncoderAttentionKernel::name() const {
  return fmt::format("encoder attention {} {}/{}x{} by {:g}{}{}", shape_.terms == 2 ? "bf16" : "f32", shape_.heads,
                     shape_.kv_heads, shape_.head_size, shape_.scale, shape_.causal != 0 ? ", causal" : "",
                     shape_.window > 0 ? fmt::format(" within {}", shape_.window) : "");
}

std::string EncoderAttentionKernel::instantiate(const Settings& settings) const {
  const auto& [heads, kv_heads, head_size, terms, window, causal, scale] = shape_;
  return instance_text("encoder_attention.h",
                       fmt::format("constexpr EncoderShape kShape{{.heads = {}, .kv_heads = {}, .head_size = {}, "
                                   ".terms = {}, .window = {}, .causal = {}, .scale = {:a}F}};",
                                   heads, kv_heads, head_size, terms, window, causal, scale),
                       fmt::format("EncoderAttention<kShape, {}, {}>", settings[Knob::vectors], settings[Knob::tile]),
                       "EncoderArguments");
}

std::vector<Choices> EncoderAttentionKernel::choices(Workload /*workload*/) const {
  return {{Knob::vectors, {tier_.registers >= 32 ? 4 : 2, 2, 3, 4}}, {Knob::tile, {6, 3, 4, 8, 12}}};
}

bool EncoderAttentionKernel::fits(const Settings& settings) const {
  const int results = settings[Knob::tile] * settings[Knob::vectors];
  return results >= tier_.registers / 2 && results <= tier_.registers * 3 / 4;
}

// A sequence of one token takes two packed positions.
size_t EncoderAttentionKernel::scratch_bytes(int rows) const {
  return size_t{2} * shape_.kv_heads * shape_.packed_bytes(shape_.terms * rows + abi::EncoderArguments::kSlack);
}

void EncoderAttentionKernel::run(const ThreadTeam& team, const Variant& variant, std::span<const abi::Span> spans,
                                 abi::EncoderArguments call, char* scratch) const {
  const int lanes = variant.settings[Knob::vectors] * tier_.lanes;
  std::vector<abi::EncoderTile> tiles;
  int packed = 0;
  for (const abi::Span& span : spans) {
    for (int first = 0; first < span.count; first += lanes)
      tiles.push_back({span.first, packed, span.count, first, std::min(lanes, span.count - first)});
    packed += round_up(span.count, shape_.terms);
  }
  call.tiles = tiles.data();
  call.tile_count = static_cast<int>(tiles.size());
  call.keys = {scratch, shape_.packed_bytes(packed + abi::EncoderArguments::kSlack)};
  call.values = {call.keys.at<char>(shape_.kv_heads), call.keys.stride};
  for (const bool packing : {true, false}) {
    call.packing = packing;
    const int heads = packing ? shape_.kv_heads : shape_.heads;
    launch(team, {variant.entry, &call, call.tile_count * heads, packing ? heads : 1});
  }
}

// Sequences of odd lengths, one of which has several tiles and blocks.
bool EncoderAttentionKernel::check(const Variant& variant) const {
  constexpr std::array<abi::Span, 3> kSpans{{{0, 1}, {1, 151}, {152, 21}}};
  constexpr int kTokens = 173;
  const int width = op_.heads * op_.head_size;
  const size_t kv_width = size_t{1} * op_.kv_heads * op_.head_size;
  std::mt19937 random;
  const Table q = Table::normal(kTokens, width, random);
  const float deviation = 1 / (op_.scale * std::sqrt(static_cast<float>(op_.head_size)));
  std::vector<float> keys = normal_floats(kTokens * kv_width + abi::kWidestStripe, random, 0, deviation);
  std::vector<float> values = normal_floats(keys.size(), random);
  const auto rows = [&](std::vector<float>& all) {
    return abi::Rows{reinterpret_cast<char*>(all.data()), static_cast<abi::Size>(4 * kv_width)};
  };
  const Table output = Table::floats(kTokens, width);
  const Table scratch(1, scratch_bytes(kTokens));
  ThreadPool pool(1);
  run(pool, variant, kSpans, {.q = q.rows(), .k = rows(keys), .v = rows(values), .output = output.rows()},
      scratch.rows().data);

  std::vector<float> expected(width);
  for (const abi::Span& span : kSpans) {
    for (const int token : {0, span.count / 2, span.count - 1}) {
      const int ahead = shape_.causal != 0 ? 0 : op_.ahead(span.count - 1 - token);
      const auto seen = [&](In all) { return all.subspan(span.first * kv_width, (token + 1 + ahead) * kv_width); };
      op_.reference({.inputs = {q[span.first + token], seen(keys), seen(values)}, .out = expected, .ahead = ahead});
      RelativeError error;
      error.add(output[span.first + token], expected);
      if (!(error.value() < (shape_.terms == 2 ? 0.02 : 1e-5))) return false;
    }
  }
  return true;
}

Trial EncoderAttentionKernel::trial(Workload /*workload*/, Workbench& bench) const {
  static constexpr abi::Span kSpan{0, 512};
  const int width = op_.heads * op_.head_size;
  std::mt19937 random;
  const auto tables = std::make_shared<std::array<Table, 3>>(std::array{Table::normal(kSpan.count, width, random),
                                                                        Table::floats(kSpan.count, width),
                                                                        Table(1, scratch_bytes(kSpan.count))});
  const auto time = [=, this, &bench](const Variant& variant) {
    const auto& [input, output, scratch] = *tables;
    run(bench.pool(), variant, {&kSpan, 1},
        {.q = input.rows(), .k = input.rows(), .v = input.rows(), .output = output.rows()}, scratch.rows().data);
  };
  return {time, {.float_macs = 2.0 * kSpan.count * kSpan.count * width / shape_.terms / (1 + shape_.causal)}};
}

}  // namespace hone::cpu
