// The tower of Qwen3-VL and of Qwen3.5 and its successors. It sees an image whole, at about its own size.
#include <cmath>

#include "models/vision/tower_builder.h"

namespace hone {
namespace {

// To whole tokens of `side` pixels, and to between `fewest` and `most` of them.
Size resized_for_qwen(Size image, int side, int fewest, int most) {
  const auto scaled = [&](double factor, auto round) {
    const auto tokens = [&](int pixels) {
      return std::clamp(static_cast<int>(round(pixels / factor / side)), 1, most);
    };
    return Size{tokens(image.width), tokens(image.height)};
  };
  const auto factor_for = [&](int tokens) { return std::sqrt(1.0 * image.area() / (1.0 * tokens * side * side)); };
  Size grid = scaled(1, [](double x) { return std::nearbyint(x); });
  if (grid.area() < fewest) grid = scaled(factor_for(fewest), [](double x) { return std::ceil(x); });
  if (grid.area() > most) grid = scaled(factor_for(most), [](double x) { return std::floor(x); });
  return {grid.width * side, grid.height * side};
}

Value add_merger(TowerBuilder& builder, Value x, const std::string& first, const std::string& second) {
  x = builder.project(TowerBuilder::named(first), x, builder.graph[x].width);
  return builder.project(TowerBuilder::named(second), builder.activate(activation::exact_geglu, x), builder.text_width);
}

// The layers whose results DeepStack takes.
std::vector<int> deepstack_layers(const Config& config) {
  const auto flags = config.find<std::vector<int>>({"is_deepstack_layers", ""}).value_or(std::vector<int>());
  auto layers = config.find<std::vector<int>>({"deepstack_visual_indexes", "deepstack_visual_indexes"})
                    .value_or(std::vector<int>());
  for (int layer = 0; layer < std::ssize(flags); ++layer) {
    if (flags[layer] != 0) layers.push_back(layer);
  }
  return layers;
}

}  // namespace

void build_qwen_tower(TowerBuilder& builder) {
  const Config& config = builder.config;
  VisionTower& tower = builder.tower;
  Graph& graph = builder.graph;
  const int hidden = config.count(key::kHidden);
  tower.merge = config.count({"spatial_merge_size", "spatial_merge_size", 8}, 2);
  const int side = tower.patch * tower.merge;
  tower.most_tokens = builder.token_limit(builder.setting("/size/longest_edge", 1 << 24) / (side * side));
  const int own = builder.setting("/size/shortest_edge", 1 << 16) / (side * side);
  const int fewest = std::min(builder.fewest_image_tokens > 0 ? builder.fewest_image_tokens : own, tower.most_tokens);
  tower.tiling = [side, fewest, most = tower.most_tokens](Size image) {
    const Size size = resized_for_qwen(image, side, fewest, most);
    return Tiling{{size}, size, false, {"<|vision_start|>", "<|vision_end|>"}};
  };
  tower.marker = "<|vision_start|><|image_pad|><|vision_end|>";
  tower.placeholder = "<|image_pad|>";
  tower.mrope = true;

  tower.position_grid = builder.weights.table(TowerBuilder::named("v.position_embd.weight"), hidden);
  const Value patches = builder.embed_patches();
  const Value positions = graph.add(op::Input{hidden, graph.input_width()});
  const Value table = builder.axial_rope_table(config.positive(key::kRopeBase, 1e4), {0, 1});
  const std::vector<int> deep = deepstack_layers(config);
  std::vector<Value> results(1);
  const Value stream = builder.add_layers(builder.add(positions, patches), [&](Value x) {
    x = builder.add_vit_layer(x, table);
    if (std::ranges::count(deep, builder.weights.layer()) > 0) results.push_back(x);
    return x;
  });
  results[0] = builder.layer_norm(TowerBuilder::named("v.post_ln.weight"), stream);
  tower.parts = static_cast<int>(results.size());
  const auto joined = [&] { return tower.parts > 1 ? graph.add(op::Concat{tower.parts}, results) : results[0]; };
  builder.finish_trunk(joined());

  const int width = hidden * tower.merge * tower.merge;
  results[0] = add_merger(builder, graph.add(op::Input{width}), "mm.0.weight", "mm.2.weight");
  for (int part = 1; part < tower.parts; ++part) {
    // An mmproj file numbers these by their layers, and the others in order.
    const auto prefix_of = [](int number) { return fmt::format("v.deepstack.{}.", number); };
    const bool by_layer = builder.config.has({"is_deepstack_layers", ""});
    const std::string prefix = prefix_of(by_layer ? deep[part - 1] : part - 1);
    const Value x =
        builder.layer_norm(TowerBuilder::named(prefix + "norm.weight"), graph.add(op::Input{width, part * width}));
    results[part] = add_merger(builder, x, prefix + "fc1.weight", prefix + "fc2.weight");
  }
  builder.finish_projector(joined());
}

}  // namespace hone
