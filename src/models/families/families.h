#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "models/builder.h"
#include "models/predictor.h"

namespace hone {

void build_bert(Builder& builder);
void build_deepseek(Builder& builder);
void build_gemma3(Builder& builder);
void build_gemma4(Builder& builder);
void build_glm4_moe(Builder& builder);
void build_gpt_oss(Builder& builder);
void build_granite(Builder& builder);
void build_laguna(Builder& builder);
void build_lfm2(Builder& builder);
void build_llama(Builder& builder);
void build_minimax_m2(Builder& builder);
void build_muse_glimmer(Builder& builder);
void build_nemotron_h(Builder& builder);
void build_nomic_bert(Builder& builder);
void build_phi3(Builder& builder);
void build_qwen2(Builder& builder);
void build_qwen3(Builder& builder);
void build_qwen3_moe(Builder& builder);
void build_qwen3_vl(Builder& builder);
void build_qwen35(Builder& builder);
void build_qwen35_moe(Builder& builder);
void build_qwen4_exp(Builder& builder);
void build_smollm3(Builder& builder);
std::optional<Predictor> predict_qwen35(Builder& builder);
std::optional<Predictor> predict_qwen35_moe(Builder& builder);

struct Family {
  enum class Pools { never, if_named, always };  // as an embedding model or a reranker does

  std::string_view gguf;  // general.architecture
  std::string_view hf;    // model_type, less any "_text"
  void (*build)(Builder&);
  std::optional<Predictor> (*predict)(Builder&) = nullptr;
  Activation activation = activation::swiglu;
  std::string_view hidden_act = "silu";  // what a config.json calls it
  std::string_view defaults = "{}";      // for Config::assume
  Pools pools = Pools::never;
  std::array<std::string_view, 2> keys{};  // the GGUF keys that it reads, beyond those of known_keys.cpp
};

constexpr std::string_view kGelu = "gelu_pytorch_tanh";
// The published configurations leave out whatever equals Transformers' default.
constexpr std::string_view kGemmaDefaults = R"({"num_attention_heads": 8, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "rope_theta": 1e6, "tie_word_embeddings": true})";
// Older GGUFs have no key for this.
constexpr std::string_view kGptOssDefaults = R"({"truncate": false})";

constexpr std::string_view kLfm2Defaults =
    R"({"tie_word_embeddings": true, "rope_theta": 1e6, "scoring_func": "sigmoid"})";
constexpr std::string_view kSigmoidDefaults = R"({"scoring_func": "sigmoid"})";

constexpr std::string_view kRoutingKeys =
    "expert_gating_func expert_group_count expert_group_used_count expert_weights_scale";
constexpr std::string_view kLatentKeys =
    "attention.kv_lora_rank attention.q_lora_rank attention.key_length_mla attention.value_length_mla";
constexpr std::string_view kGraniteKeys = "embedding_scale residual_scale logit_scale";
constexpr std::string_view kQwen4Keys = "hyper_connection. ple. attention.indexer. attention.compress_ratios";

constexpr Family nemotron_h(std::string_view gguf) {
  return {.gguf = gguf,
          .hf = "nemotron_h",
          .build = build_nemotron_h,
          .activation = activation::squared_reglu,
          .keys = {kRoutingKeys, "moe_latent_size"}};
}

constexpr std::array kFamilies{
    Family{"bert", "bert", build_bert, nullptr, activation::exact_geglu, "gelu", "{}", Family::Pools::always},
    Family{"bert", "xlm-roberta", build_bert, nullptr, activation::exact_geglu, "gelu", "{}", Family::Pools::always},
    Family{.gguf = "deepseek2", .hf = "deepseek_v3", .build = build_deepseek, .keys = {kRoutingKeys, kLatentKeys}},
    Family{"deepseek2", "glm4_moe_lite", build_deepseek},
    Family{"gemma3", "gemma3", build_gemma3, nullptr, activation::geglu, kGelu, kGemmaDefaults,
           Family::Pools::if_named},
    Family{"gemma-embedding", "gemma3", build_gemma3, nullptr, activation::geglu, kGelu, kGemmaDefaults,
           Family::Pools::always},
    Family{"gemma4", "gemma4", build_gemma4, nullptr, activation::geglu, kGelu, kGemmaDefaults},
    Family{"gemma4", "gemma4_unified", build_gemma4, nullptr, activation::geglu, kGelu, kGemmaDefaults},
    Family{.gguf = "glm4moe",
           .hf = "glm4_moe",
           .build = build_glm4_moe,
           .defaults = kSigmoidDefaults,
           .keys = {kRoutingKeys}},
    Family{"gpt-oss", "gpt_oss", build_gpt_oss, nullptr, activation::clamped_swiglu, "silu", kGptOssDefaults},
    Family{.gguf = "granite", .hf = "granite", .build = build_granite, .keys = {kGraniteKeys}},
    Family{.gguf = "granitemoe", .hf = "granitemoe", .build = build_granite, .keys = {kGraniteKeys}},
    Family{.gguf = "granitehybrid", .hf = "granitemoehybrid", .build = build_granite, .keys = {kGraniteKeys}},
    Family{
        .gguf = "laguna", .hf = "laguna", .build = build_laguna, .defaults = kSigmoidDefaults, .keys = {kRoutingKeys}},
    Family{.gguf = "lfm2",
           .hf = "lfm2",
           .build = build_lfm2,
           .defaults = kLfm2Defaults,
           .keys = {kRoutingKeys, "shortconv.l_cache"}},
    Family{.gguf = "lfm2moe",
           .hf = "lfm2_moe",
           .build = build_lfm2,
           .defaults = kLfm2Defaults,
           .keys = {kRoutingKeys, "shortconv.l_cache"}},
    Family{"llama", "llama", build_llama},
    Family{"llama", "mistral", build_llama},
    Family{"llama", "mixtral", build_llama},
    Family{"llama", "idefics3", build_llama},
    Family{"llama", "smolvlm", build_llama},
    Family{.gguf = "minimax-m2",
           .hf = "minimax_m2",
           .build = build_minimax_m2,
           .defaults = kSigmoidDefaults,
           .keys = {kRoutingKeys}},
    Family{.gguf = "mistral3", .hf = "mistral3", .build = build_llama, .keys = {"attention.temperature_scale"}},
    Family{"mistral3", "ministral3", build_llama},
    Family{.gguf = "muse-glimmer", .hf = "muse_glimmer", .build = build_muse_glimmer, .keys = {"logit_scale"}},
    nemotron_h("nemotron_h"),
    nemotron_h("nemotron_h_moe"),
    Family{.gguf = "nomic-bert", .hf = "nomic_bert", .build = build_nomic_bert, .pools = Family::Pools::always},
    Family{"phi3", "phi3", build_phi3},
    Family{"qwen2", "qwen2", build_qwen2},
    Family{.gguf = "qwen3", .hf = "qwen3", .build = build_qwen3, .pools = Family::Pools::if_named},
    Family{"qwen3moe", "qwen3_moe", build_qwen3_moe},
    Family{.gguf = "qwen3next",
           .hf = "qwen3_next",
           .build = build_qwen35_moe,
           .predict = predict_qwen35_moe,
           .defaults = R"({"v_head_reordered": false})"},
    Family{"qwen3vl", "qwen3_vl", build_qwen3_vl},
    Family{
        .gguf = "qwen3vlmoe", .hf = "qwen3_vl_moe", .build = build_qwen3_vl, .defaults = R"({"norm_topk_prob": true})"},
    Family{"qwen35", "qwen3_5", build_qwen35, predict_qwen35},
    Family{"qwen35moe", "qwen3_5_moe", build_qwen35_moe, predict_qwen35_moe},
    Family{.gguf = "qwen4exp", .hf = "qwen4_exp", .build = build_qwen4_exp, .keys = {kQwen4Keys}},
    Family{.gguf = "smollm3",
           .hf = "smollm3",
           .build = build_smollm3,
           .defaults = R"({"tie_word_embeddings": true})",
           .keys = {"attention.rope_pattern"}},
};

}  // namespace hone
