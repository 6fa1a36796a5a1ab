
#include <algorithm>
#include <initializer_list>

#include "format/shard.h"

namespace hone {
namespace {

using nlohmann::json;
using Renames = std::initializer_list<std::pair<std::string_view, std::string_view>>;

constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
constexpr std::string_view kTokenTypes = "tokenizer.ggml.token_type";

// A header under edit. Nothing is checked yet, so any key may hold any kind of value.
class Header {
 public:
  explicit Header(Shard& shard) : keys_(shard.metadata), tensors_(shard.tensors) {}

  [[nodiscard]] std::string architecture() const { return text("general.architecture"); }
  // The full name of one of the architecture's keys.
  [[nodiscard]] std::string own(std::string_view key) const { return fmt::format("{}.{}", architecture(), key); }

  [[nodiscard]] bool has(std::string_view key) const { return keys_.contains(key); }
  [[nodiscard]] std::string text(std::string_view key) const {
    return has(key) && keys_[key].is_string() ? keys_[key].get<std::string>() : "";
  }
  [[nodiscard]] double number(std::string_view key) const {
    return has(key) && keys_[key].is_number() ? keys_[key].get<double>() : 0;
  }
  // Null unless the key holds a list.
  [[nodiscard]] json::array_t* list(std::string_view key) const {
    return has(key) ? keys_[key].get_ptr<json::array_t*>() : nullptr;
  }
  [[nodiscard]] std::optional<size_t> find_token(const json& spelling) const {
    const json::array_t* tokens = list(kTokens);
    if (tokens == nullptr) return std::nullopt;
    const auto found = std::ranges::find(*tokens, spelling);
    return found == tokens->end() ? std::nullopt : std::optional<size_t>(found - tokens->begin());
  }

  void set(std::string_view key, json value) { keys_[key] = std::move(value); }
  void assume(std::string_view key, json value) { keys_.emplace(key, std::move(value)); }
  void erase(std::string_view key) { keys_.erase(key); }
  void rename_keys(Renames renames) {
    for (const auto& [from, to] : renames) {
      if (has(own(from))) assume(own(to), keys_[own(from)]);
      erase(own(from));
    }
  }
  void rename_architecture(const std::string& name) {
    const std::string prefix = own("");
    json renamed = json::object();
    for (auto& [key, value] : keys_.get_ref<json::object_t&>()) {
      renamed[key.starts_with(prefix) ? fmt::format("{}.{}", name, key.substr(prefix.size())) : key] = std::move(value);
    }
    keys_ = std::move(renamed);
    set("general.architecture", name);
  }

  // The first tensor whose name has this beginning and ending, or null.
  [[nodiscard]] const Tensor* find_tensor(std::string_view beginning, std::string_view ending = "") const {
    const auto found = std::ranges::find_if(tensors_, [&](const auto& entry) {
      return entry.first.starts_with(beginning) && entry.first.ends_with(ending);
    });
    return found == tensors_.end() ? nullptr : &found->second;
  }
  // Replaces the endings of the names of the layers' tensors.
  void rename_endings(Renames renames) {
    for (auto& [name, tensor] : tensors_) {
      for (const auto& [from, to] : renames) {
        if (!name.starts_with("blk.") || !name.ends_with(from)) continue;
        name.replace(name.size() - from.size(), from.size(), to);
        break;
      }
    }
  }
  void rename_beginning(std::string_view from, std::string_view to) {
    for (auto& [name, tensor] : tensors_) {
      if (name.starts_with(from)) name.replace(0, from.size(), to);
    }
  }

 private:
  json& keys_;
  std::vector<std::pair<std::string, Tensor>>& tensors_;
};

// Ollama writes "default" for a pre-tokenizer that it does not recognise, and the oldest files have no name at all.
void name_pre_tokenizer(Header& header) {
  const std::string pre = header.text("tokenizer.ggml.pre");
  if (header.text("tokenizer.ggml.model") != "gpt2" || !(pre.empty() || pre == "default")) return;
  const std::string architecture = header.architecture();
  const bool llama3 = architecture == "llama" && header.find_token("<|start_header_id|>");
  const char* name = architecture == "gpt-oss"            ? "gpt-4o"
                     : architecture.starts_with("qwen35") ? "qwen35"
                     : architecture.starts_with("qwen")   ? "qwen2"
                     : architecture == "deepseek2"        ? (header.find_token("[gMASK]") ? "glm4" : "deepseek-v3")
                     : architecture == "mistral3" || architecture.starts_with("nemotron_h") ? "tekken"
                     : architecture.starts_with("lfm2")                                     ? "lfm2"
                     : architecture == "laguna"                                             ? "laguna"
                     : llama3                                                               ? "llama-bpe"
                                                                                            : "default";
  header.set("tokenizer.ggml.pre", name);
}

// Each generation of Ollama's converter left one of these marks, and llama.cpp's leaves none.
bool is_ollamas_gemma3(const Header& header) {
  const auto has_own = [&](std::string_view key) { return header.has(header.own(key)); };
  return has_own("rope.local.freq_base") || has_own("rope.global.freq_base") || has_own("mm.tokens_per_image") ||
         !has_own("attention.layer_norm_rms_epsilon") || header.has("tokenizer.ggml.add_padding_token") ||
         header.has("tokenizer.ggml.add_unknown_token") || header.find_tensor("v.") != nullptr;
}

void translate_gemma3(Header& header) {
  // Google's models, unlike others of this architecture, have a window shorter than their context. Those of 34, 48
  // and 62 layers stretch their positions eightfold, and that of 26 was written with a cap that it does not have.
  const double layers = header.number(header.own("block_count"));
  const double context = header.number(header.own("context_length"));
  if (header.number(header.own("attention.sliding_window")) < context) {
    const bool stretched = context >= 131072 || layers == 34 || layers == 48 || layers == 62;
    if (stretched && !header.has(header.own("rope.scaling.type"))) header.set(header.own("rope.scaling.factor"), 8.0);
    if (layers == 26) header.erase(header.own("final_logit_softcapping"));
  }
  header.assume("tokenizer.ggml.add_space_prefix", false);

  constexpr int kControl = 3;
  json::array_t* types = header.list(kTokenTypes);
  for (const char* marker : {"<start_of_turn>", "<end_of_turn>", "<start_of_image>", "<end_of_image>"}) {
    const std::optional<size_t> token = header.find_token(marker);
    if (token && types != nullptr && *token < types->size()) (*types)[*token] = kControl;
  }
  // The last tokens stand for images, and have no embeddings.
  const Tensor* embeddings = header.find_tensor("token_embd.weight");
  if (embeddings == nullptr || embeddings->shape.size() != 2) return;
  for (const std::string_view key : {kTokens, kTokenTypes, std::string_view("tokenizer.ggml.scores")}) {
    if (json::array_t* list = header.list(key)) list->resize(std::min<size_t>(list->size(), embeddings->shape[0]));
  }
}

// Ollama calls it a Gemma 3.
void translate_embedding_gemma(Header& header) {
  header.rename_architecture("gemma-embedding");
  for (const auto& [from, to] : Renames{{"dense.0.", "dense_2."}, {"dense.1.", "dense_3."}, {"norm.", "output_norm."}})
    header.rename_beginning(from, to);
}

void translate_gemma4(Header& header) {
  if (header.text("tokenizer.ggml.model") == "llama" && header.has("tokenizer.ggml.merges")) {
    header.set("tokenizer.ggml.model", "gemma4");
  }
  header.rename_endings({{".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"}});
}

void translate_gpt_oss(Header& header) {
  header.rename_architecture("gpt-oss");
  header.assume(header.own("rope.scaling.type"), "yarn");
  header.rename_endings({{".attn_out.weight", ".attn_output.weight"},
                         {".attn_out.bias", ".attn_output.bias"},
                         {".attn_sinks", ".attn_sinks.weight"},
                         {".ffn_norm.weight", ".post_attention_norm.weight"}});
}

// The MTP layer keeps Transformers' names in part, and the norms that do so are still offsets from 1.
void translate_mtp_layer(Header& header) {
  const double layers = header.number(header.own("block_count"));
  if (header.find_tensor("mtp.fc.") == nullptr || header.has(header.own("nextn_predict_layers"))) return;
  header.set(header.own("block_count"), layers + 1);
  header.set(header.own("nextn_predict_layers"), 1);
  header.set(header.own("nextn_norms_are_offsets"), true);
  for (const auto& [from, to] : Renames{{"mtp.layers.0.", ""},
                                        {"mtp.fc.", "nextn.eh_proj."},
                                        {"mtp.pre_fc_norm_embedding.", "nextn.enorm."},
                                        {"mtp.pre_fc_norm_hidden.", "nextn.hnorm."},
                                        {"mtp.norm.", "nextn.shared_head_norm."},
                                        {"mtp.shared_head.norm.", "nextn.shared_head_norm."}}) {
    header.rename_beginning(from, fmt::format("blk.{}.{}", layers, to));
  }
}

void translate_qwen35(Header& header) {
  header.rename_endings({{".ssm_dt", ".ssm_dt.bias"}});
  translate_mtp_layer(header);
  // Qwen3-Next may have its successor's name.
  if (header.find_tensor("blk.", ".ssm_ba.weight") != nullptr) header.assume(header.own("ssm.v_head_reordered"), false);
  // There is a count for each layer, which is 0 where the layer is recurrent.
  const json::array_t* heads = header.list(header.own("attention.head_count_kv"));
  if (heads == nullptr || heads->empty()) return;
  json recurrent = json::array();
  for (const json& count : *heads) recurrent.push_back(count == 0);
  if (std::ranges::count(*heads, json(0)) > 0) header.assume(header.own("attention.recurrent_layers"), recurrent);
  header.set(header.own("attention.head_count_kv"), *std::ranges::max_element(*heads));
}

void erase_own(Header& header, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) header.erase(header.own(key));
}

void translate_deepseek(Header& header) {
  if (header.architecture() == "glm4moelite") header.rename_architecture("deepseek2");
  if (header.has(header.own("rope.scaling.type")) && header.text(header.own("rope.scaling.type")).empty())
    erase_own(header, {"rope.scaling.type", "rope.scaling.factor", "rope.scaling.original_context_length"});
  // DeepSeek's own models choose among groups, which neither Ollama nor the first GGUFs say.
  if (header.number(header.own("expert_count")) == 256 && header.number(header.own("embedding_length")) == 7168) {
    header.assume(header.own("expert_group_count"), 8);
    header.assume(header.own("expert_group_used_count"), 4);
  }
}

void translate_laguna(Header& header) {
  if (header.find_tensor("blk.", ".attn_g.weight") == nullptr) return;
  header.rename_endings({{".attn_g.weight", ".attn_gate.weight"}});
  header.rename_keys({{"rope.swa.dimension_count", "rope.dimension_count_swa"},
                      {"rope.swa.freq_base", "rope.freq_base_swa"},
                      {"rope.scaling.attn_factor", "rope.scaling.yarn_attn_factor"}});
  // These repeat what the tensors and the other keys say.
  erase_own(header, {"attention.gating_type", "attention.layer_types", "attention.qk_norm", "decoder_sparse_step",
                     "dense_layers", "rope.partial_rotary_factor", "rope.swa.partial_rotary_factor"});
  if (header.text(header.own("rope.swa.scaling.type")) == "default")
    erase_own(header, {"rope.swa.scaling.type", "rope.swa.scaling.factor"});
}

void translate_mistral3(Header& header) {
  header.rename_keys({{"rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"},
                      {"rope.scaling_beta", "attention.temperature_scale"}});
  if (header.number(header.own("rope.scaling.mscale")) == 1) header.erase(header.own("rope.scaling.mscale"));
  if (header.has(header.own("rope.scaling.type")) && header.text(header.own("rope.scaling.type")).empty())
    header.erase(header.own("rope.scaling.type"));
  erase_own(header, {"image_token_index", "spatial_merge_size"});
}

// Ollama's converter gives two of Mixtral's matrices each other's names.
void translate_mixtral(Header& header) {
  const Tensor* up = header.find_tensor("blk.", ".ffn_up_exps.weight");
  if (up == nullptr || up->shape.empty() ||
      static_cast<double>(up->shape.back()) == header.number(header.own("embedding_length")))
    return;
  header.rename_endings(
      {{".ffn_up_exps.weight", ".ffn_down_exps.weight"}, {".ffn_down_exps.weight", ".ffn_up_exps.weight"}});
}

}  // namespace

void translate_ollama_layout(Shard& shard) {
  Header header(shard);
  const std::string architecture = header.architecture();
  if (architecture == "gemma3" && is_ollamas_gemma3(header)) translate_gemma3(header);
  if (architecture == "gemma3" && header.find_tensor("dense.0.") != nullptr) translate_embedding_gemma(header);
  if (architecture == "gemma4") translate_gemma4(header);
  if (architecture == "gptoss") translate_gpt_oss(header);
  if (architecture == "qwen35" || architecture == "qwen35moe" || architecture == "qwen3next") translate_qwen35(header);
  if (architecture == "deepseek2" || architecture == "glm4moelite") translate_deepseek(header);
  if (architecture == "laguna") translate_laguna(header);
  if (architecture == "mistral3") translate_mistral3(header);
  if (architecture == "llama") translate_mixtral(header);
  header.rename_endings(
      {{".ffn_latent_in.weight", ".ffn_latent_down.weight"}, {".ffn_latent_out.weight", ".ffn_latent_up.weight"}});

  header.rename_keys({{"rope.global.freq_base", "rope.freq_base"},
                      {"rope.local.freq_base", "rope.freq_base_swa"},
                      {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
                      {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
                      {"rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"},
                      {"mrope_sections", "rope.dimension_sections"},
                      {"rope.mrope_section", "rope.dimension_sections"},
                      {"norm_top_k_prob", "expert_weights_norm"}});
  if (const Tensor* down = header.find_tensor("blk.", ".ffn_down_exps.weight"); down && !down->shape.empty()) {
    header.assume(header.own("expert_feed_forward_length"), down->shape.back());
  }
  if (const json::array_t* layers = header.list(header.own("vision.deepstack_visual_indexes"));
      layers && !layers->empty())
    header.assume(header.own("n_deepstack_layers"), layers->size());
  name_pre_tokenizer(header);
}

}  // namespace hone
