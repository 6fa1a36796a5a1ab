#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "models/builder.h"
#include "models/predictor.h"

namespace hone {

void build_bert(Builder& builder);
void build_gemma3(Builder& builder);
void build_gemma4(Builder& builder);
void build_gpt_oss(Builder& builder);
void build_llama(Builder& builder);
void build_nomic_bert(Builder& builder);
void build_qwen2(Builder& builder);
void build_qwen3(Builder& builder);
void build_qwen3_moe(Builder& builder);
void build_qwen3_vl(Builder& builder);
void build_qwen35(Builder& builder);
void build_qwen35_moe(Builder& builder);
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
};

constexpr std::string_view kGelu = "gelu_pytorch_tanh";
// The published configurations leave out whatever equals Transformers' default.
constexpr std::string_view kGemmaDefaults = R"({"num_attention_heads": 8, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "rope_theta": 1e6, "tie_word_embeddings": true})";
// Older GGUFs have no key for this.
constexpr std::string_view kGptOssDefaults = R"({"truncate": false})";

constexpr std::array kFamilies{
    Family{"bert", "bert", build_bert, nullptr, activation::exact_geglu, "gelu", "{}", Family::Pools::always},
    Family{"bert", "xlm-roberta", build_bert, nullptr, activation::exact_geglu, "gelu", "{}", Family::Pools::always},
    Family{"gemma3", "gemma3", build_gemma3, nullptr, activation::geglu, kGelu, kGemmaDefaults,
           Family::Pools::if_named},
    Family{"gemma-embedding", "gemma3", build_gemma3, nullptr, activation::geglu, kGelu, kGemmaDefaults,
           Family::Pools::always},
    Family{"gemma4", "gemma4", build_gemma4, nullptr, activation::geglu, kGelu, kGemmaDefaults},
    Family{"gemma4", "gemma4_unified", build_gemma4, nullptr, activation::geglu, kGelu, kGemmaDefaults},
    Family{"gpt-oss", "gpt_oss", build_gpt_oss, nullptr, activation::clamped_swiglu, "silu", kGptOssDefaults},
    Family{"llama", "llama", build_llama},
    Family{"llama", "idefics3", build_llama},
    Family{"llama", "smolvlm", build_llama},
    Family{.gguf = "nomic-bert", .hf = "nomic_bert", .build = build_nomic_bert, .pools = Family::Pools::always},
    Family{"qwen2", "qwen2", build_qwen2},
    Family{.gguf = "qwen3", .hf = "qwen3", .build = build_qwen3, .pools = Family::Pools::if_named},
    Family{"qwen3moe", "qwen3_moe", build_qwen3_moe},
    Family{"qwen3vl", "qwen3_vl", build_qwen3_vl},
    Family{
        .gguf = "qwen3vlmoe", .hf = "qwen3_vl_moe", .build = build_qwen3_vl, .defaults = R"({"norm_topk_prob": true})"},
    Family{"qwen35", "qwen3_5", build_qwen35, predict_qwen35},
    Family{"qwen35moe", "qwen3_5_moe", build_qwen35_moe, predict_qwen35_moe},
};

}  // namespace hone
