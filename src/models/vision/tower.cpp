#include "models/vision/tower.h"

#include "base/fail.h"
#include "base/log.h"
#include "models/vision/tower_builder.h"

namespace hone {
namespace {

struct TowerFamily {
  std::string_view text;  // how the language model's architecture, or the folder's model_type, begins
  std::string_view type;  // an mmproj file's projector_type
  void (*build)(TowerBuilder&);
};

constexpr std::array kTowers{
    TowerFamily{"gemma3", "gemma3", build_gemma3_tower},
    TowerFamily{"gemma4_unified", "gemma4uv", build_gemma4_unified_tower},
    TowerFamily{"gemma4", "gemma4v", build_gemma4_tower},
    TowerFamily{"gemma4", "gemma4uv", build_gemma4_unified_tower},
    TowerFamily{"idefics3", "idefics3", build_idefics3_tower},
    TowerFamily{"llama", "idefics3", build_idefics3_tower},
    TowerFamily{"smolvlm", "idefics3", build_idefics3_tower},
    TowerFamily{"qwen35", "qwen3vl_merger", build_qwen_tower},
    TowerFamily{"qwen3_5", "qwen3vl_merger", build_qwen_tower},
    TowerFamily{"qwen3vl", "qwen3vl_merger", build_qwen_tower},
    TowerFamily{"qwen3_vl", "qwen3vl_merger", build_qwen_tower},
};

// From Transformers' names, and Ollama's, which keep parts of those, to an mmproj file's. They apply in this order, to
// a name with ^ before it and $ after it.
constexpr std::pair<std::string_view, std::string_view> kTowerRenames[] = {
    // clang-format off
    {"^model.", "^"}, {"^visual.", "^v."}, {"^vision_tower.", "^v."}, {"^vision_model.", "^v."},
    {"^v.vision_model.", "^v."}, {"^vision_embedder.", "^v."}, {"^embed_vision.p", "^v.p"},
    {"^embed_vision.multimodal_embedder.", "^mm."}, {"^embed_vision.", "^mm."}, {"^connector.", "^mm."},
    {"^multi_modal_projector.", "^mm."},
    {"^v.encoder.layers.", "^v.blk."}, {"^v.blocks.", "^v.blk."}, {"^v.embeddings.", "^v."},
    {"^v.patch_embedder.", "^v."},
    {".patch_embedding.", ".patch_embd."}, {".patch_embed.proj.", ".patch_embd."}, {".patch_embed.", ".patch_embd."},
    {".input_proj.", ".patch_embd."}, {".patch_dense.", ".patch_embd."},
    {".position_embedding.", ".position_embd."}, {".pos_embed.", ".position_embd."},
    {".position_embedding_table$", ".position_embd.weight$"}, {".pos_embedding$", ".position_embd.weight$"},
    {".patch_ln", ".patch_norm."}, {".pos_norm.", ".patch_norm.3."}, {".post_layernorm.", ".post_ln."},
    {".linear.weight$", ".weight$"},
    {".self_attn.q_proj.", ".attn_q."}, {".self_attn.k_proj.", ".attn_k."}, {".self_attn.v_proj.", ".attn_v."},
    {".self_attn.q_norm.", ".attn_q_norm."}, {".self_attn.k_norm.", ".attn_k_norm."}, {".attn.qkv.", ".attn_qkv."},
    {".self_attn.out_proj.", ".attn_out."}, {".self_attn.o_proj.", ".attn_out."}, {".attn.proj.", ".attn_out."},
    {".attn_output.", ".attn_out."},
    {".layer_norm1.", ".ln1."}, {".norm1.", ".ln1."}, {".input_layernorm.", ".ln1."},
    {".layer_norm2.", ".ln2."}, {".norm2.", ".ln2."}, {".pre_feedforward_layernorm.", ".ln2."},
    {".post_attention_layernorm.", ".attn_post_norm."}, {".post_feedforward_layernorm.", ".ffn_post_norm."},
    {"^v.merger.norm.", "^v.post_ln."}, {"^v.merger.linear_fc1.", "^mm.0."}, {"^v.merger.linear_fc2.", "^mm.2."},
    {".deepstack_merger_list.", ".deepstack."}, {".deepstack_merger.", ".deepstack."}, {".linear_fc", ".fc"},
    {".mlp.fc1.", ".ffn_up."}, {".mlp.fc2.", ".ffn_down."},
    {".mlp.gate_proj.", ".ffn_gate."}, {".mlp.up_proj.", ".ffn_up."}, {".mlp.down_proj.", ".ffn_down."},
    {"^mm.mm_", "^mm."}, {"_projection_weight$", "_projection.weight$"},
    {".embedding_projection.", ".input_projection."}, {".modality_projection.proj.", ".model.fc."},
    // clang-format on
};

WeightReader::Tensors tower_tensors(const ModelFiles& files) {
  WeightReader::Tensors tensors;
  for (const auto& [own, tensor] : files.tensors) {
    if (own.starts_with("blk.") || own.find("language_model") != std::string::npos) continue;
    std::string name = '^' + own + '$';
    for (const auto& [from, to] : kTowerRenames) {
      if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
    }
    if (name.starts_with("^v.") || name.starts_with("^mm.")) tensors[name.substr(1, name.size() - 2)] = tensor;
  }
  return tensors;
}

// Floats in the row that the language model takes for an image's token.
int image_row_width(const Graph& text) {
  int width = 0;
  for (const Node& node : text.nodes()) {
    const auto* embedding = std::get_if<op::Embedding>(&node.op);
    if (node.is<op::ImageFeatures>() || (embedding != nullptr && embedding->takes_images)) width += node.width;
  }
  return width;
}

Vision build_vision(const ModelFiles& files, std::string_view architecture, const Graph& text,
                    const EngineOptions& options) try {
  const std::string type =
      files.metadata.value("clip.vision.projector_type", files.metadata.value("clip.projector_type", ""));
  const auto family = std::ranges::find_if(kTowers, [&](const TowerFamily& one) {
    return architecture.starts_with(one.text) && (type.empty() || type == one.type);
  });
  if (family == kTowers.end())
    fail("Hone has no vision tower of the type {} for the family {}", excerpt(type), architecture);

  Vision vision{{.format = files.format, .path = files.path, .tensors = tower_tensors(files)}};
  if (vision.files.tensors.empty()) fail("it holds no vision tower");
  const Config config = Config::vision(files);
  WeightReader weights(vision.files.tensors, config.gguf());
  const int text_width = std::ranges::find_if(text.nodes(), &Node::is<op::Embedding>)->width;
  TowerBuilder builder(files, config, weights, text_width, options.image_tokens);
  builder.fewest_image_tokens = options.image_min_tokens;
  family->build(builder);
  if (builder.tower.projector.nodes().back().width != image_row_width(text)) fail("it is another model's");
  vision.tower = std::move(builder.tower);
  return vision;
} catch (const nlohmann::json::exception& error) {
  fail("{}: its settings for images are damaged ({})", files.path.string(), error.what());
} catch (const Error& error) {
  fail("{}: {}", files.path.string(), error.what());
}

}  // namespace

std::optional<Vision> find_vision(const ModelFiles& model, const Graph& text, const EngineOptions& options) {
  const std::string architecture = Config(model).architecture();
  const auto build = [&](const ModelFiles& files) { return build_vision(files, architecture, text, options); };
  if (options.projector)
    return options.projector->empty() ? std::nullopt : std::optional(build(open_model_files(*options.projector)));
  if (std::ranges::none_of(kTowers, [&](const TowerFamily& one) { return architecture.starts_with(one.text); }))
    return std::nullopt;

  // The model is whole without one.
  const auto attempt = [](const auto& find) -> std::optional<Vision> {
    try {
      return find();
    } catch (const Error& error) {
      logger().info("a vision tower is passed over: {}", error.what());
      return std::nullopt;
    }
  };
  if (!tower_tensors(model).empty()) return attempt([&] { return build(model); });
  if (model.format != ModelFiles::Format::gguf) return std::nullopt;
  for (const std::filesystem::path& path : projectors_beside(model)) {
    if (auto vision = attempt([&] { return build(open_model_files(path)); })) return vision;
  }
  return std::nullopt;
}

}  // namespace hone
