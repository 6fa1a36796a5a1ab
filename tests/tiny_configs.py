"""Transformers' settings for a tiny model of each family."""

# Families share shapes, and so kernels. The ratios are awkward on purpose: three query heads to a key head, three
# value heads to a key head, heads that do not add up to the hidden size, and a vocabulary of odd length.
COMMON = {
    "vocab_size": 263,
    "hidden_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "bos_token_id": 260,
    "eos_token_id": 262,
}
DENSE = {"intermediate_size": 160}
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
QWEN3 = {"head_dim": 64, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}
QWEN35 = {
    "head_dim": 64,
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
LOCAL, GLOBAL = "sliding_attention", "full_attention"
WINDOWED = DENSE | {"head_dim": 64, "sliding_window": 50}
GEMMA3 = WINDOWED | {
    "num_hidden_layers": 6,  # its GGUF implies that every sixth is global
    "query_pre_attn_scalar": 64,
    "rope_parameters": {
        LOCAL: {"rope_type": "default", "rope_theta": 1e4},
        GLOBAL: {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    },
}
GEMMA4 = WINDOWED | {"global_head_dim": 128, "final_logit_softcapping": 5.0}
GEMMA4_LARGE = GEMMA4 | {
    "num_hidden_layers": 3,
    "layer_types": [LOCAL, LOCAL, GLOBAL],
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "hidden_size_per_layer_input": 0,
}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 12, "top_k_experts": 3, "moe_intermediate_size": 96}
GEMMA4_EDGE = GEMMA4 | {
    "num_hidden_layers": 6,
    "layer_types": [LOCAL, LOCAL, GLOBAL] * 2,  # layers 3 and 4 use the keys and values of 1, and 5 those of 2
    "num_kv_shared_layers": 3,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": COMMON["vocab_size"],
}
GPT_OSS = WINDOWED | {
    "intermediate_size": 96,
    "num_local_experts": 12,
    "num_experts_per_tok": 3,
    "swiglu_limit": 7.0,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 1.5e5,
        "factor": 32.0,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "truncate": False,
        "original_max_position_embeddings": 4096,
    },
    "max_position_embeddings": 131072,
}
FAMILIES = {
    "llama": ("llama", DENSE | {"rope_parameters": LLAMA3_SCALING}),
    "qwen2": ("qwen2", DENSE | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", DENSE | QWEN3),
    "qwen3moe": ("qwen3_moe", DENSE | QWEN3 | EXPERTS | {"norm_topk_prob": True}),
    "qwen35": ("qwen3_5_text", DENSE | QWEN35 | {"tie_word_embeddings": True}),
    "qwen35moe": ("qwen3_5_moe_text", QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 160}),
    "gemma3": ("gemma3_text", GEMMA3),
    "gemma4": ("gemma4_text", GEMMA4_LARGE),
    "gemma4moe": ("gemma4_text", GEMMA4_LARGE | GEMMA4_EXPERTS),
    "gemma4e": ("gemma4_text", GEMMA4_EDGE),
    "gemma4unified": ("gemma4_unified_text", {k: v for k, v in GEMMA4_LARGE.items() if "per_layer" not in k}),
    "gpt-oss": ("gpt_oss", GPT_OSS),
    "gpt-oss-mxfp4": ("gpt_oss", GPT_OSS),
}

SHARED = {"shared_expert_intermediate_size": 160}
QWEN3_NEXT = QWEN35 | EXPERTS | SHARED | {"rope_parameters": QWEN3["rope_parameters"] | {"partial_rotary_factor": 0.25}}
QWEN4 = (
    QWEN35
    | EXPERTS
    | SHARED
    | {
        "hc_lowrank": 32,
        "ple_layer_ids": [2],
        "ple_embed_dim": 128,
        "heads_per_ngram": 2,
        "ngram_vocab_size_base": 300,
        "split_ngram_parts": 3,
        "indexer_n_heads": 12,  # so many that no two blocks tie at a score of 0
        "indexer_kv_heads": 1,
        "indexer_head_dim": 32,
        "indexer_budget": 72,
        "indexer_compress_ratio": 4,
        "output_gate_type": "sigmoid",
    }
)
SIGMOID_EXPERTS = DENSE | {
    "num_hidden_layers": 3,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 96,
    "routed_scaling_factor": 1.8,
    "first_k_dense_replace": 1,
    "num_nextn_predict_layers": 0,
}
LATENT = SIGMOID_EXPERTS | {
    "num_attention_heads": 5,
    "num_key_value_heads": 5,
    "q_lora_rank": 96,
    "kv_lora_rank": 128,
    "qk_nope_head_dim": 192,
    "qk_rope_head_dim": 32,
    "v_head_dim": 64,
    "rms_norm_eps": 1e-6,
}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 64.0,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "original_max_position_embeddings": 64,
}
MINISTRAL3 = DENSE | {"head_dim": 64, "rope_parameters": YARN | {"llama_4_scaling_beta": 0.1}}
MIXTRAL = {"intermediate_size": 96, "num_local_experts": 8, "num_experts_per_tok": 2}
NEMOTRON_H = DENSE | {
    "num_hidden_layers": 5,
    "hybrid_override_pattern": "M-M*-",
    "head_dim": 64,
    "mamba_num_heads": 12,
    "mamba_head_dim": 48,
    "ssm_state_size": 32,
    "n_groups": 3,
    "time_step_min": 1e-12,  # Transformers clamps a prompt's steps to this, and not a reply's
}
NEMOTRON_EXPERTS = {
    "hybrid_override_pattern": "MEM*E",
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 96,
    "moe_shared_expert_intermediate_size": 160,
    "routed_scaling_factor": 2.5,
}
GRANITE = DENSE | {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.125,
    "logits_scaling": 6.0,
    "tie_word_embeddings": True,
}
GRANITE_HYBRID = GRANITE | {
    "num_hidden_layers": 3,
    "layer_types": ["mamba", "attention", "mamba"],
    "position_embedding_type": "nope",
    "intermediate_size": 96,
    "shared_intermediate_size": 160,
    "num_local_experts": 12,
    "num_experts_per_tok": 3,
    "mamba_n_heads": 6,
    "mamba_d_state": 32,
}
LAGUNA = (
    WINDOWED
    | EXPERTS
    | SHARED
    | {
        "num_hidden_layers": 4,
        "layer_types": [GLOBAL, LOCAL, LOCAL, LOCAL],
        "num_attention_heads_per_layer": [6, 8, 8, 8],
        "moe_routed_scaling_factor": 2.5,
        "rope_parameters": {
            GLOBAL: {
                "rope_type": "yarn",
                "rope_theta": 5e5,
                "factor": 32.0,
                "beta_fast": 64.0,
                "beta_slow": 1.0,
                "original_max_position_embeddings": 128,
                "partial_rotary_factor": 0.5,
            },
            LOCAL: {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 1.0},
        },
    }
)
MINIMAX = MIXTRAL | {
    "head_dim": 64,
    "rotary_dim": 32,
    "scoring_func": "sigmoid",
    "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "partial_rotary_factor": 0.5},
}
LFM2 = DENSE | {"num_hidden_layers": 3, "layer_types": ["conv", GLOBAL, "conv"]}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1 + 0.1 * pair for pair in range(16)],
    "long_factor": [1.3**pair for pair in range(16)],
}
PHI3 = DENSE | {
    "pad_token_id": 260,
    "original_max_position_embeddings": 128,
    "sliding_window": 262144,
    "rope_parameters": {key: value[:12] if key.endswith("factor") else value for key, value in LONG_ROPE.items()}
    | {"partial_rotary_factor": 0.75},
}
# Only llama.cpp's converter makes GGUFs of these.
CONVERTED = {
    "qwen3next": ("qwen3_next", DENSE | QWEN3_NEXT),
    "qwen4exp": ("qwen4_exp_text", QWEN4),
    "glm4moelite": ("glm4_moe_lite", LATENT),
    "deepseek3": (
        "deepseek_v3",
        LATENT | {"scoring_func": "sigmoid", "n_group": 4, "topk_group": 2, "rope_parameters": YARN},
    ),
    "deepseek3lite": (
        "deepseek_v3",
        LATENT | {"scoring_func": "sigmoid", "n_group": 1, "topk_group": 1, "q_lora_rank": None},
    ),
    "glm4moe": ("glm4_moe", SIGMOID_EXPERTS | {"head_dim": 64, "attention_bias": True, "use_qk_norm": True}),
    "mistral": ("mistral", WINDOWED | {"sliding_window": None}),  # the converter drops a window
    "ministral3": ("ministral3", MINISTRAL3 | {"pad_token_id": 260}),
    "mixtral": ("mixtral", MIXTRAL),
    "nemotron_h": ("nemotron_h", NEMOTRON_H),
    "nemotron_h_moe": ("nemotron_h", NEMOTRON_H | NEMOTRON_EXPERTS),
    "nemotron_h_latent": ("nemotron_h", NEMOTRON_H | NEMOTRON_EXPERTS | {"moe_latent_size": 64}),
    "granite": ("granite", GRANITE),
    "granitemoe": ("granitemoe", GRANITE | {"num_local_experts": 12, "num_experts_per_tok": 3}),
    "granitehybrid": ("granitemoehybrid", GRANITE_HYBRID),
    "laguna": ("laguna", LAGUNA),
    "muse_glimmer": ("muse_glimmer_text", WINDOWED | {"num_hidden_layers": 4}),
    "minimax_m2": ("minimax_m2", MINIMAX),
    "lfm2": ("lfm2", LFM2 | {"block_multiple_of": 32}),
    "lfm2moe": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 1}),
    "phi3": ("phi3", PHI3),
    "phi3whole": ("phi3", PHI3 | {"rope_parameters": LONG_ROPE}),
    "smollm3": ("smollm3", DENSE | {"num_hidden_layers": 4, "pad_token_id": 260}),
}
