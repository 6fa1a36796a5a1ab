#include "models/layers/mamba2.h"

#include <cmath>

namespace hone {
namespace {

constexpr Key kHeads{"ssm.time_step_rank", "mamba_num_heads"};
constexpr Key kGroups{"ssm.group_count", "n_groups"};
constexpr Key kStateSize{"ssm.state_size", "ssm_state_size"};
constexpr Key kTaps{"ssm.conv_kernel", "conv_kernel", 16};

constexpr Weight kIn{"ssm_in.weight", "mamba.in_proj.weight"};  // the gate, then x, B and C, then the steps
constexpr Weight kConvolution{"ssm_conv1d.weight", "mamba.conv1d.weight"};
constexpr Weight kDecayRate{"ssm_a", "mamba.A_log"};
constexpr Weight kStepBias{"ssm_dt.bias", "mamba.dt_bias"};
constexpr Weight kSkip{"ssm_d", "mamba.D"};
constexpr Weight kNorm{"ssm_norm.weight", "mamba.norm.weight"};
constexpr Weight kOut{"ssm_out.weight", "mamba.out_proj.weight"};

op::Mamba2 read_scan(Builder& builder) {
  const Config& config = builder.config;
  WeightReader& weights = builder.weights;
  op::Mamba2 scan{
      .heads = config.count(kHeads), .groups = config.count(kGroups), .state_size = config.count(kStateSize)};
  const int twice_inner = weights.rows(kIn) - scan.heads - 2 * scan.groups * scan.state_size;
  scan.head_size = std::clamp(twice_inner / 2 / scan.heads, 1, kMaxHeadSize);
  scan.decay_rate = weights.floats(kDecayRate, scan.heads);
  scan.step_bias = weights.floats(kStepBias, scan.heads);
  scan.skip = weights.floats(kSkip, scan.heads);
  if (!config.gguf()) {
    for (float& rate : scan.decay_rate) rate = -std::exp(rate);
  }
  return scan;
}

}  // namespace

bool is_mamba2_layer(const Builder& builder) { return builder.weights.has(kIn); }

Value mamba2(Builder& builder, Value stream, Value x, bool norm_by_group) {
  Graph& graph = builder.graph;
  WeightReader& weights = builder.weights;
  const op::Mamba2 scan = read_scan(builder);
  const int inner = scan.output_width();
  const int channels = scan.input_width();
  const int rows = inner + channels + scan.heads;
  const op::Matmul all = weights.linear(kIn, rows, builder.hidden);
  const Value gate = graph.add(slice(all, 0, inner, rows), {x});
  const Value xbc = graph.add(slice(all, inner, channels, rows), {x});
  const Value steps = graph.add(slice(all, inner + channels, scan.heads, rows), {x});

  const int taps = builder.config.count(kTaps);
  const op::Conv1d convolution{taps, weights.floats(kConvolution, channels, taps),
                               weights.bias(kConvolution, channels)};
  const Value gated = builder.gate(activation::swiglu, graph.add(scan, {graph.add(convolution, {xbc}), steps}), gate);
  const int stored_rows = weights.shape(kNorm).size() == 2 ? scan.groups : 1;
  const Value normed = builder.group_norm(weights.floats(kNorm, stored_rows, inner / stored_rows), gated,
                                          norm_by_group ? inner / scan.groups : inner);
  return builder.add(stream, builder.project(kOut, normed, builder.hidden));
}

}  // namespace hone
