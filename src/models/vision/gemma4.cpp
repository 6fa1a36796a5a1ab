// Gemma 4's tower, which gives every image about the same number of tokens, in its own proportions. The unified model
// has no layers in it.
#include <cfloat>
#include <cmath>

#include "models/converted.h"
#include "models/vision/tower_builder.h"

namespace hone {
namespace {

constexpr Key kPoolingKernel{"projector.scale_factor", "pooling_kernel_size", 8};
constexpr Weight kPatchWeight = TowerBuilder::named("v.patch_embd.weight");

void describe_gemma4(TowerBuilder& builder) {
  VisionTower& tower = builder.tower;
  tower.most_tokens = builder.token_limit(builder.setting("/max_soft_tokens", 280));
  tower.tiling = [side = tower.patch * tower.merge, most = tower.most_tokens](Size image) {
    const double factor = std::sqrt(1.0 * most * side * side / image.area());
    const auto whole = [&](int pixels) { return std::clamp(static_cast<int>(factor * pixels / side), 1, most) * side; };
    const Size size{whole(image.width), whole(image.height)};
    return Tiling{{size}, size, false, {"<|image>", "<image|>"}};
  };
  tower.marker = "<|image|>";
}

// One table for columns and one for rows, one after the other or, if `interleaved`, row about.
Value add_positions(TowerBuilder& builder, Value stream, bool interleaved) {
  const Matrix both = builder.weights.table(TowerBuilder::named("v.position_embd.weight"), builder.graph[stream].width);
  for (const int half : {0, 1}) {
    op::Embedding table{.table = both, .rows_per_token = 2, .row = half, .axis = 1 - half};
    if (!interleaved) table = {.table = slice(both, half * both.rows / 2, both.rows / 2, both.rows), .axis = 1 - half};
    stream = builder.add(builder.graph.add(std::move(table)), stream);
  }
  return stream;
}

// The small models clamp what goes into a matrix, and what comes out.
Value clamp(TowerBuilder& builder, const std::string& name, Value x) {
  if (!builder.weights.has(TowerBuilder::in_layer(name + "_min"))) return x;
  op::Elementwise op{at_most(at_least(Expr::operand(0), Expr::operand(1)), Expr::operand(2))};
  for (const char* bound : {"_min", "_max"})
    op.weights.push_back(
        {std::clamp(builder.weights.floats(TowerBuilder::in_layer(name + bound), 1)[0], -FLT_MAX, FLT_MAX)});
  return builder.graph.add(std::move(op), {x});
}

// A head has RoPE on each of its halves. With its middle quarters swapped, that is RoPE on the whole.
std::vector<int> swapped_quarters(int width, int head_size) {
  std::vector<int> order = padded_indices(width);
  for (int& index : order) index += std::array{0, 1, -1, 0}[index % head_size / (head_size / 4)] * (head_size / 4);
  return order;
}

Value clamped_matmul(TowerBuilder& builder, const std::string& name, Value x, int rotated_head = 0) {
  const std::string full = name + ".weight";
  const Weight weight = TowerBuilder::in_layer(full);
  const Matrix matrix = builder.weights.matrix(weight);
  const bool widens = name == "ffn_gate" || name == "ffn_up";
  const std::vector<int> rows = rotated_head > 0 ? swapped_quarters(matrix.rows, rotated_head)
                                                 : padded_indices(matrix.rows, widens ? TowerBuilder::kGemmColumns : 1);
  const std::vector<int> columns = padded_indices(matrix.columns, name == "ffn_down" ? TowerBuilder::kGemmColumns : 1);
  x = clamp(builder, name + ".input", x);
  return clamp(builder, name + ".output", builder.graph.add(op::Matmul{gathered(matrix, rows, columns)}, {x}));
}

Value add_gemma4_layer(TowerBuilder& builder, Value stream, Value rope_table) {
  Graph& graph = builder.graph;
  const auto norm = [&](std::string_view name, Value x) { return builder.norm(TowerBuilder::in_layer(name), x); };
  op::Attention attend = builder.attention();
  attend.scale = 1;
  const int size = attend.head_size;
  if (size % 4 != 0) builder.config.invalid(key::kHeadSize, "a multiple of 4");

  Value x = norm("ln1.weight", stream);
  std::vector<Value> qkv;
  for (const std::string name : {"attn_q", "attn_k"}) {
    const std::vector<float> stored = builder.weights.floats(TowerBuilder::in_layer(name + "_norm.weight"), size);
    op::RmsNorm head_norm{{}, builder.epsilon};
    for (const int index : swapped_quarters(size, size)) head_norm.weight.push_back(stored[index]);
    const Value heads = graph.add(std::move(head_norm), {clamped_matmul(builder, name, x, size)});
    qkv.push_back(graph.add(op::Rope{size}, {heads, rope_table}));
  }
  qkv.push_back(
      graph.add(op::RmsNorm{std::vector<float>(size, 1), builder.epsilon}, {clamped_matmul(builder, "attn_v", x)}));
  stream =
      builder.add(stream, norm("attn_post_norm.weight", clamped_matmul(builder, "attn_out", graph.add(attend, qkv))));

  x = norm("ln2.weight", stream);
  const Value gate = clamped_matmul(builder, "ffn_gate", x);
  x = builder.gate(activation::geglu, clamped_matmul(builder, "ffn_up", x), gate);
  return builder.add(stream, norm("ffn_post_norm.weight", clamped_matmul(builder, "ffn_down", x)));
}

void project_to_text(TowerBuilder& builder, Value x) {
  x = builder.graph.add(op::RmsNorm{std::vector<float>(builder.graph[x].width, 1), builder.epsilon}, {x});
  builder.finish_projector(builder.project(TowerBuilder::named("mm.input_projection.weight"), x, builder.text_width));
}

}  // namespace

void build_gemma4_tower(TowerBuilder& builder) {
  VisionTower& tower = builder.tower;
  const int hidden = builder.config.count(key::kHidden);
  tower.merge = builder.config.count(kPoolingKernel, 3);
  tower.averages = true;
  tower.channels_last = builder.weights.shape(kPatchWeight).size() == 2;
  tower.mean = tower.deviation = {0.5F, 0.5F, 0.5F};  // the tower's own, whatever the processor's
  describe_gemma4(builder);

  const Value stream = add_positions(builder, builder.embed_patches(), /*interleaved=*/false);
  const Value table = builder.axial_rope_table(builder.config.positive(key::kRopeBase, 100), {1, 0});
  builder.finish_trunk(builder.add_layers(stream, [&](Value x) { return add_gemma4_layer(builder, x, table); }));

  op::Elementwise scaled{Expr::operand(0) * std::sqrt(static_cast<float>(hidden))};
  if (constexpr Weight kBias = TowerBuilder::named("v.std_bias"); builder.weights.has(kBias)) {
    scaled.expression = (scaled.expression - Expr::operand(1)) * Expr::operand(2);
    scaled.weights = {builder.weights.floats(kBias, hidden),
                      builder.weights.floats(TowerBuilder::named("v.std_scale"), hidden)};
  }
  project_to_text(builder, builder.graph.add(std::move(scaled), {builder.graph.add(op::Input{hidden})}));
}

void build_gemma4_unified_tower(TowerBuilder& builder) {
  VisionTower& tower = builder.tower;
  const Matrix patches = builder.weights.matrix(kPatchWeight);
  const int hidden = patches.rows;
  tower.patch = static_cast<int>(std::lround(std::sqrt(patches.columns / 3.0)));
  tower.channels_last = !builder.config.gguf();
  tower.mean = {0, 0, 0};
  tower.deviation = {1, 1, 1};
  describe_gemma4(builder);

  const float epsilon = std::exchange(builder.epsilon, 1e-5F);
  Value x = builder.layer_norm(TowerBuilder::named("v.patch_norm.1.weight"),
                               builder.graph.add(op::Input{3 * tower.patch * tower.patch}));
  x = builder.layer_norm(TowerBuilder::named("v.patch_norm.2.weight"), builder.project(kPatchWeight, x, hidden));
  x = add_positions(builder, x, /*interleaved=*/!builder.config.gguf());
  builder.finish_trunk(builder.layer_norm(TowerBuilder::named("v.patch_norm.3.weight"), x));
  builder.epsilon = epsilon;
  project_to_text(builder, builder.graph.add(op::Input{hidden}));
}

}  // namespace hone
