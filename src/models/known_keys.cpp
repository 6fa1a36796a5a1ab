#include "models/known_keys.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "models/config.h"

namespace hone {
namespace {

using nlohmann::json;

// The lists have spaces between their names. A name that ends in a dot stands for every key that begins with it.

// The architecture's keys that a family reads.
constexpr std::string_view kRead =
    "block_count context_length embedding_length embedding_length_per_layer_input feed_forward_length "
    "final_logit_softcapping full_attention_interval hidden_activation nextn_predict_layers nextn_norms_are_offsets "
    "attention.causal attention.head_count attention.head_count_kv attention.key_length "
    "attention.layer_norm_rms_epsilon attention.recurrent_layers attention.scale attention.shared_kv_layers "
    "attention.sliding_window attention.sliding_window_pattern "
    "expert_count expert_used_count expert_feed_forward_length expert_shared_feed_forward_length expert_weights_norm "
    "rope.dimension_count rope.freq_base rope.freq_base_swa rope.scale_linear rope.scaling.type rope.scaling.factor "
    "rope.scaling.attn_factor rope.scaling.original_context_length rope.scaling.yarn_attn_factor "
    "rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow rope.scaling.yarn_truncate "
    "rope.scaling.yarn_log_multiplier "
    "attention.layer_norm_epsilon n_deepstack_layers pooling_type rope.dimension_sections "
    "ssm.conv_kernel ssm.group_count ssm.state_size ssm.time_step_rank ssm.v_head_reordered";

// Those that repeat what the tensors' shapes say, that early converters wrote to no purpose, or that are
// the vision tower's or the sound's.
constexpr std::string_view kNeedless =
    "vocab_size attention.head_dim attention.value_length attention.key_length_swa attention.value_length_swa "
    "attention.global_head_count_kv expert_shared_count leading_dense_block_count rope.dimension_count_swa "
    "rope.scaling.finetuned ssm.inner_size tensor_data_layout use_parallel_residual classifier. decision. "
    "vision. audio. mm. normalize_embeddings dense_2_feat_in dense_2_feat_out dense_3_feat_in dense_3_feat_out "
    "image_token_id vision_start_token_id vision_end_token_id mrope_interleaved "
    "rope.mrope_interleaved rope.section_order";

// Those that change nothing at 1. Any key is taken to change nothing at 0.
constexpr std::string_view kNeutralAtOne =
    "embedding_scale logit_scale residual_scale expert_weights_scale expert_gating_func expert_group_count "
    "expert_group_used_count num_loops attention.rope_pattern rope.scaling.yarn_ext_factor";

// Anyone may add notes under a prefix of their own. These prefixes hold nothing else, or are checked where they are
// read.
constexpr std::string_view kNotes = "general. tokenizer. split. quantize. imatrix. training. clip. prism.hadamard.";
// Under any other, these words give away a key that is meant for the engine.
constexpr std::array<std::string_view, 11> kWordsOfMaths{"hadamard", "rotat", "transform.", "transform_",
                                                         "permut",   "rope",  "attention",  "activation",
                                                         "scale",    "clamp", "lora"};

bool is_listed(std::string_view list, std::string_view key) {
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(' '));
    if (name.ends_with('.') ? key.starts_with(name) : key == name) return true;
    list.remove_prefix(std::min(list.size(), name.size() + 1));
  }
  return false;
}

// Of a number, a flag, or a list with one for each layer.
bool is_all(const json& value, int number) {
  return std::ranges::all_of(value, [&](const json& one) { return one == number || one == (number == 1); });
}

bool changes_maths(std::string_view key, const json& value, std::string_view architecture, std::string_view own_keys) {
  if (is_all(value, 0)) return false;
  if (key.starts_with(architecture) && key.substr(architecture.size()).starts_with('.')) {
    key.remove_prefix(architecture.size() + 1);
    return !is_listed(kRead, key) && !is_listed(own_keys, key) && !is_listed(kNeedless, key) &&
           !(is_listed(kNeutralAtOne, key) && is_all(value, 1));
  }
  const std::string words = fmt::format(".{}.", key);
  const auto has_word = [&](std::string_view word) {
    return words.find(fmt::format(".{}", word)) != std::string::npos ||
           words.find(fmt::format("_{}", word)) != std::string::npos;
  };
  return !is_listed(kNotes, key) && std::ranges::any_of(kWordsOfMaths, has_word);
}

}  // namespace

void refuse_unknown_keys(const ModelFiles& files, std::string_view architecture, std::string_view own_keys) {
  for (const auto& [key, value] : files.metadata.get_ref<const json::object_t&>()) {
    if (changes_maths(key, value, architecture, own_keys)) {
      fail("Hone does not know how the key {} changes the model's maths; choose another copy of the model",
           excerpt(key));
    }
  }
}

}  // namespace hone
