#pragma once

#include <string_view>

// Hyper-parameters and weights, as GGUF and as Transformers name them. Those of one family alone are in its file.
// An empty name: that format has none.
namespace hone {

struct Key {
  std::string_view gguf;  // after "<architecture>."
  std::string_view hf;    // in config.json, its text_config, or their RoPE settings
  int most = 1 << 10;     // of a count; small enough that the layers' products fit an int
};

struct Weight {
  // Transformers keeps the head outside the trunk's prefix, and so the predictor's own weights, which GGUF keeps in its
  // layer.
  enum class Scope { layer, trunk, head, predictor };

  std::string_view gguf;
  std::string_view hf;
  Scope scope = Scope::layer;
};

namespace key {

constexpr Key kLayers{"block_count", "num_hidden_layers"};
constexpr Key kDraftLayers{"nextn_predict_layers", ""};              // GGUF counts them among the layers
constexpr Key kDraftNormsAreOffsets{"nextn_norms_are_offsets", ""};  // in Ollama's layout
constexpr Key kContext{"context_length", "max_position_embeddings", 1 << 30};
constexpr Key kHidden{"embedding_length", "hidden_size", 1 << 16};
constexpr Key kEpsilon{"attention.layer_norm_rms_epsilon", "rms_norm_eps"};
constexpr Key kTied{"", "tie_word_embeddings"};
constexpr Key kQuantization{"", "quantization_config"};
constexpr Key kQuantizationMethod{"", "quant_method"};
constexpr Key kLayerNormEpsilon{"attention.layer_norm_epsilon", "layer_norm_eps"};
constexpr Key kArchitectures{"", "architectures"};
constexpr Key kPooling{"pooling_type", "pooling_type"};  // a folder's comes from its modules, like the next two
constexpr Key kSequenceLength{"", "max_seq_length", 1 << 30};
constexpr Key kDenseActivations{"", "dense_activations"};
constexpr Key kLogitCap{"final_logit_softcapping", "final_logit_softcapping"};

constexpr Key kHeads{"attention.head_count", "num_attention_heads"};
constexpr Key kKvHeads{"attention.head_count_kv", "num_key_value_heads"};
constexpr Key kHeadSize{"attention.key_length", "head_dim"};
constexpr Key kCausal{"attention.causal", "is_causal"};
constexpr Key kBidirectional{"", "use_bidirectional_attention"};
constexpr Key kAttentionScale{"attention.scale", "attention_multiplier"};
constexpr Key kWindow{"attention.sliding_window", "sliding_window", 1 << 20};
constexpr Key kWindowPattern{"attention.sliding_window_pattern", "sliding_window_pattern"};
constexpr Key kUseWindow{"", "use_sliding_window"};

constexpr Key kRopeBase{"rope.freq_base", "rope_theta"};
constexpr Key kRopeWidth{"rope.dimension_count", "rotary_dim"};
constexpr Key kRopeFraction{"", "partial_rotary_factor"};
constexpr Key kRopeSections{"rope.dimension_sections", "mrope_section"};
constexpr Key kFullRope{"", "full_attention"};  // these two are sections
constexpr Key kWindowRope{"", "sliding_attention"};
constexpr Key kWindowRopeBase{"rope.freq_base_swa", "rope_local_base_freq"};
constexpr Key kScaling{"rope.scaling.type", "rope_type"};
constexpr Key kScalingFactor{"rope.scaling.factor", "factor"};
constexpr Key kScalingGain{"rope.scaling.attn_factor", ""};
constexpr Key kOriginalContext{"rope.scaling.original_context_length", "original_max_position_embeddings", 1 << 30};
constexpr Key kFewTurns{"", "low_freq_factor"};
constexpr Key kManyTurns{"", "high_freq_factor"};
constexpr Key kYarnGain{"rope.scaling.yarn_attn_factor", "attention_factor"};
constexpr Key kYarnFast{"rope.scaling.yarn_beta_fast", "beta_fast"};
constexpr Key kYarnSlow{"rope.scaling.yarn_beta_slow", "beta_slow"};
constexpr Key kYarnTruncate{"rope.scaling.yarn_truncate", "truncate"};
constexpr Key kYarnLogGain{"rope.scaling.yarn_log_multiplier", "mscale_all_dim"};
constexpr Key kYarnRopeLogGain{"", "mscale"};
constexpr Key kLongFactors{"", "long_factor"};
constexpr Key kShortFactors{"", "short_factor"};
constexpr Key kQueryGrowth{"attention.temperature_scale", "llama_4_scaling_beta"};
constexpr Key kQueryPeriod{"attention.temperature_length", "", 1 << 30};

constexpr Key kActivation{"hidden_activation", "hidden_act"};
constexpr Key kFeedForward{"feed_forward_length", "intermediate_size", 1 << 20};
constexpr Key kExperts{"expert_count", "num_experts", 1 << 12};
constexpr Key kExpertsUsed{"expert_used_count", "num_experts_per_tok"};
constexpr Key kExpertWidth{"expert_feed_forward_length", "moe_intermediate_size", 1 << 16};
constexpr Key kSharedWidth{"expert_shared_feed_forward_length", "shared_expert_intermediate_size", 1 << 20};
constexpr Key kRenormalize{"expert_weights_norm", "norm_topk_prob"};
constexpr Key kScoring{"expert_gating_func", "scoring_func"};
constexpr Key kExpertGroups{"expert_group_count", "n_group"};
constexpr Key kExpertGroupsUsed{"expert_group_used_count", "topk_group"};
constexpr Key kExpertScale{"expert_weights_scale", "routed_scaling_factor"};
constexpr Key kRouterCap{"", "moe_router_logit_softcapping"};

constexpr Key kAttentionInterval{"full_attention_interval", "full_attention_interval"};
constexpr Key kRecurrentLayers{"attention.recurrent_layers", ""};
constexpr Key kLayerTypes{"", "layer_types"};
constexpr Key kDeltaTaps{"ssm.conv_kernel", "linear_conv_kernel_dim", 16};
constexpr Key kDeltaKeyHeads{"ssm.group_count", "linear_num_key_heads"};
constexpr Key kDeltaValueHeads{"ssm.time_step_rank", "linear_num_value_heads"};
constexpr Key kDeltaKeySize{"ssm.state_size", "linear_key_head_dim"};
constexpr Key kDeltaValueSize{"ssm.state_size", "linear_value_head_dim"};
constexpr Key kDeltaTiled{"ssm.v_head_reordered", "v_head_reordered"};

}  // namespace key

namespace weight {

constexpr Weight kEmbedding{"token_embd.weight", "embed_tokens.weight", Weight::Scope::trunk};
constexpr Weight kOutputNorm{"output_norm.weight", "norm.weight", Weight::Scope::trunk};
constexpr Weight kRopeDivisors{"rope_freqs.weight", "", Weight::Scope::trunk};
constexpr Weight kLongFactors{"rope_factors_long.weight", "", Weight::Scope::trunk};
constexpr Weight kShortFactors{"rope_factors_short.weight", "", Weight::Scope::trunk};
constexpr Weight kOutput{"output.weight", "lm_head.weight", Weight::Scope::head};

constexpr Weight kClassifier{"cls.output.weight", "score.weight", Weight::Scope::head};
constexpr Weight kPredictorJoin{"nextn.eh_proj.weight", "mtp.fc.weight", Weight::Scope::predictor};
constexpr Weight kPredictorTokenNorm{"nextn.enorm.weight", "mtp.pre_fc_norm_embedding.weight",
                                     Weight::Scope::predictor};
constexpr Weight kPredictorHiddenNorm{"nextn.hnorm.weight", "mtp.pre_fc_norm_hidden.weight", Weight::Scope::predictor};
constexpr Weight kPredictorNorm{"nextn.shared_head_norm.weight", "mtp.norm.weight", Weight::Scope::predictor};

constexpr Weight kMixerNorm{"attn_norm.weight", "input_layernorm.weight"};
constexpr Weight kFeedForwardNorm{"ffn_norm.weight", "post_attention_layernorm.weight"};
constexpr Weight kPostAttentionNorm{"post_attention_norm.weight", "post_attention_layernorm.weight"};

constexpr Weight kPreFeedForwardNorm{"ffn_norm.weight", "pre_feedforward_layernorm.weight"};
constexpr Weight kPostFeedForwardNorm{"post_ffw_norm.weight", "post_feedforward_layernorm.weight"};
constexpr Weight kQuery{"attn_q.weight", "self_attn.q_proj.weight"};
constexpr Weight kKey{"attn_k.weight", "self_attn.k_proj.weight"};
constexpr Weight kValue{"attn_v.weight", "self_attn.v_proj.weight"};
constexpr Weight kQueryKeyValue{"attn_qkv.weight", "self_attn.qkv_proj.weight"};
constexpr Weight kQueryNorm{"attn_q_norm.weight", "self_attn.q_norm.weight"};
constexpr Weight kKeyNorm{"attn_k_norm.weight", "self_attn.k_norm.weight"};
constexpr Weight kAttentionGate{"attn_gate.weight", "self_attn.g_proj.weight"};
constexpr Weight kSinks{"attn_sinks.weight", "self_attn.sinks"};
constexpr Weight kAttentionOut{"attn_output.weight", "self_attn.o_proj.weight"};

constexpr Weight kGate{"ffn_gate.weight", "mlp.gate_proj.weight"};
constexpr Weight kUp{"ffn_up.weight", "mlp.up_proj.weight"};
constexpr Weight kDown{"ffn_down.weight", "mlp.down_proj.weight"};

constexpr Weight kRouter{"ffn_gate_inp.weight", "mlp.gate.weight"};
constexpr Weight kRouterBias{"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"};
constexpr Weight kExpertsGateUp{"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"};
constexpr Weight kExpertsFusedDown{"ffn_down_exps.weight", "mlp.experts.down_proj"};
constexpr Weight kExpertsGate{"ffn_gate_exps.weight", "mlp.experts.#.gate_proj.weight"};  // #: one for each expert
constexpr Weight kExpertsUp{"ffn_up_exps.weight", "mlp.experts.#.up_proj.weight"};
constexpr Weight kExpertsDown{"ffn_down_exps.weight", "mlp.experts.#.down_proj.weight"};
constexpr Weight kSharedGate{"ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight"};
constexpr Weight kSharedUp{"ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight"};
constexpr Weight kSharedDown{"ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight"};
constexpr Weight kSharedRouter{"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight"};

constexpr Weight kDeltaQueryKeyValue{"attn_qkv.weight", "linear_attn.in_proj_qkv.weight"};
constexpr Weight kDeltaGate{"attn_gate.weight", "linear_attn.in_proj_z.weight"};
constexpr Weight kDeltaAlpha{"ssm_alpha.weight", "linear_attn.in_proj_a.weight"};
constexpr Weight kDeltaBeta{"ssm_beta.weight", "linear_attn.in_proj_b.weight"};
constexpr Weight kDeltaQueryKeyValueGate{"attn_qkv_gate.weight", ""};
constexpr Weight kDeltaBetaAlpha{"ssm_beta_alpha.weight", ""};
constexpr Weight kDeltaByHead{"ssm_in.weight", "linear_attn.in_proj_qkvz.weight"};
constexpr Weight kDeltaGatesByHead{"ssm_ba.weight", "linear_attn.in_proj_ba.weight"};
constexpr Weight kDeltaTaps{"ssm_conv1d.weight", "linear_attn.conv1d.weight"};
constexpr Weight kDeltaDecayRate{"ssm_a", "linear_attn.A_log"};
constexpr Weight kDeltaDecayBias{"ssm_dt.bias", "linear_attn.dt_bias"};
constexpr Weight kDeltaNorm{"ssm_norm.weight", "linear_attn.norm.weight"};
constexpr Weight kDeltaOut{"ssm_out.weight", "linear_attn.out_proj.weight"};

}  // namespace weight
}  // namespace hone
