#pragma once

#include <nlohmann/json.hpp>

#include "models/builder.h"
#include "models/vision/tower.h"

namespace hone {

// What the towers have in common. `config` is the tower's, and the tensors have an mmproj file's names.
struct TowerBuilder : GraphBuilder {
  TowerBuilder(const ModelFiles& files, const Config& config, WeightReader& weights, int text_width, int image_tokens);

  static constexpr int kGemmColumns = 32;  // a GPU's matrix unit takes whole runs of these, so matrices are padded

  static constexpr Weight named(std::string_view name) { return {name, name, Weight::Scope::head}; }
  static constexpr Weight in_layer(std::string_view name) { return {name, name}; }

  // A number among the image processor's settings, by its JSON pointer.
  [[nodiscard]] int setting(const char* pointer, int fallback, int most = 1 << 30) const;
  // The most tokens of an image, given the model's own limit.
  [[nodiscard]] int token_limit(int own) const;

  // The patches' pixels, projected.
  Value embed_patches();
  [[nodiscard]] op::Attention attention() const;
  // [cos | sin] for a head whose first half of pairs follow one coordinate, and the others the other.
  Value axial_rope_table(double base, std::array<int, 2> axes);
  // Calls `layer` for each, with the stream.
  Value add_layers(Value stream, const std::function<Value(Value)>& layer);
  // One with layer norms, biases and GELU, as SigLIP and Qwen have.
  Value add_vit_layer(Value stream, std::optional<Value> rope_table = {});
  // These end the graph at hand.
  void finish_trunk(Value result);
  void finish_projector(Value result);

  const ModelFiles& files;
  nlohmann::json processor;  // empty for a GGUF
  int text_width;
  int image_tokens;             // as the user asked, or 0
  int fewest_image_tokens = 0;  // likewise
  VisionTower tower;
};

void build_gemma3_tower(TowerBuilder& builder);
void build_gemma4_tower(TowerBuilder& builder);
void build_gemma4_unified_tower(TowerBuilder& builder);
void build_idefics3_tower(TowerBuilder& builder);
void build_qwen_tower(TowerBuilder& builder);

namespace key {
constexpr Key kPatch{"patch_size", "patch_size", 128};
constexpr Key kImageSize{"image_size", "image_size", 1 << 12};
}  // namespace key

}  // namespace hone
