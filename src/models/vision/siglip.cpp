// SigLIP, which sees squares of one size: the tower of Gemma 3 and of SmolVLM.
#include <cmath>

#include "base/fail.h"
#include "models/converted.h"
#include "models/vision/tower_builder.h"

namespace hone {
namespace {

constexpr Key kScaleFactor{"projector.scale_factor", "scale_factor", 64};

// Returns the side of its squares, in pixels.
int add_siglip(TowerBuilder& builder) {
  VisionTower& tower = builder.tower;
  const int size = builder.config.count(key::kImageSize, 224);
  const Matrix positions =
      builder.weights.table(TowerBuilder::named("v.position_embd.weight"), builder.config.count(key::kHidden));
  if (size % (tower.patch * tower.merge) != 0 || positions.rows != (size / tower.patch) * (size / tower.patch))
    builder.config.invalid(key::kImageSize, "that of its position embeddings, in whole tokens");
  tower.most_tokens = tower.grid({size, size}).area();
  const Value patches = builder.embed_patches();
  Value stream = builder.add(builder.graph.add(op::Embedding{.table = positions, .axis = 2}), patches);
  stream = builder.add_layers(stream, [&](Value x) { return builder.add_vit_layer(x); });
  builder.finish_trunk(builder.layer_norm(TowerBuilder::named("v.post_ln.weight"), stream));
  return size;
}

// The longer side becomes `longest`. Both are then stretched to whole tiles.
Tiling tile_for_idefics3(Size image, int longest, int tile) {
  constexpr std::string_view kFake = "<fake_token_around_image>";
  const bool wide = image.width >= image.height;
  const auto shorter = [&](Size of, int longer) {
    const double ratio = 1.0 * of.width / of.height;
    return static_cast<int>(wide ? longer / ratio : longer * ratio);
  };
  const auto sized = [&](int longer, int other) { return wide ? Size{longer, other} : Size{other, longer}; };
  const Size first = sized(longest, std::max(round_up(shorter(image, longest), 2), 1));
  const int longer = round_up(longest, tile);
  const Size second = sized(longer, round_up(std::max(shorter(first, longer), 1), tile));

  Tiling tiling{{first, second}, {tile, tile}, longer > tile, {""}};
  for (int row = 1; tiling.overview && row <= second.height / tile; ++row) {
    for (int column = 1; column <= second.width / tile; ++column) {
      tiling.texts.back() += fmt::format("{}<row_{}_col_{}>", kFake, row, column);
      tiling.texts.emplace_back();
    }
    tiling.texts.back() += '\n';
  }
  tiling.texts.back() += fmt::format("{}{}<global-img>", tiling.overview ? "\n" : "", kFake);
  tiling.texts.emplace_back(kFake);
  return tiling;
}

}  // namespace

void build_gemma3_tower(TowerBuilder& builder) {
  VisionTower& tower = builder.tower;
  const Config model(builder.files);
  const int hidden = builder.config.count(key::kHidden);
  const auto tokens =
      static_cast<int>(std::sqrt(model.count({"mm.tokens_per_image", "mm_tokens_per_image", 1 << 12}, 256)));
  const int patches = builder.config.count(key::kImageSize, 224) / tower.patch;
  tower.merge = builder.config.count(kScaleFactor, patches / tokens);
  tower.averages = true;
  tower.filter = VisionTower::Filter::bilinear;
  tower.marker = "<start_of_image>";
  const int side = add_siglip(builder);
  tower.tiling = [size = Size{side, side}](Size /*image*/) {
    return Tiling{{size}, size, false, {"\n\n<start_of_image>", "<end_of_image>\n\n"}};
  };

  builder.norm_offset = model.gguf() ? 0 : 1;
  const Value x = builder.norm(TowerBuilder::named("mm.soft_emb_norm.weight"), builder.graph.add(op::Input{hidden}));
  const Matrix stored =
      builder.weights.linear(TowerBuilder::named("mm.input_projection.weight"), hidden, builder.text_width).weight;
  const Matrix floats = type_info(stored.type).quantised()
                            ? in_memory(stored.name, stored.read_floats(0, 0, hidden), stored.columns)
                            : stored;
  builder.finish_projector(builder.graph.add(op::Matmul{transposed(floats, {})}, {x}));
}

void build_idefics3_tower(TowerBuilder& builder) {
  constexpr int kMostTilesOnASide = 6;  // that have tokens of their own
  VisionTower& tower = builder.tower;
  tower.merge = (builder.config.gguf() ? builder.config : Config(builder.files)).count(kScaleFactor, 2);
  tower.filter = VisionTower::Filter::lanczos;
  tower.marker = tower.placeholder = "<image>";
  const int side = add_siglip(builder);
  int longest = builder.config.count({"preproc_image_size", "", 1 << 12},
                                     builder.setting("/size/longest_edge", 4 * side, 1 << 12));
  if (builder.image_tokens > 0) {
    const double tiles = std::sqrt(std::max(builder.image_tokens / tower.most_tokens - 1, 1));
    longest = std::min(longest, static_cast<int>(tiles) * side);
  }
  tower.tiling = [side, longest = std::min(longest, kMostTilesOnASide * side)](Size image) {
    return tile_for_idefics3(image, longest, side);
  };

  const Value x = builder.graph.add(op::Input{builder.config.count(key::kHidden) * tower.merge * tower.merge});
  builder.finish_projector(builder.project(TowerBuilder::named("mm.model.fc.weight"), x, builder.text_width));
}

}  // namespace hone
