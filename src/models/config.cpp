#include "models/config.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "format/model_files.h"

namespace hone {
namespace {

using nlohmann::json;

// Other spellings, and the name that each stands for.
constexpr std::array<std::pair<std::string_view, std::string_view>, 24> kAliases{{
    {"type", key::kScaling.hf},
    {"num_local_experts", key::kExperts.hf},
    {"n_routed_experts", key::kExperts.hf},
    {"moe_routed_scaling_factor", key::kExpertScale.hf},
    {"norm_eps", key::kEpsilon.hf},
    {"tie_embedding", key::kTied.hf},
    {"layers_block_type", key::kLayerTypes.hf},
    {"mamba_n_heads", "mamba_num_heads"},
    {"mamba_n_groups", "n_groups"},
    {"mamba_d_state", "ssm_state_size"},
    {"mamba_d_conv", "conv_kernel"},
    {"top_k_experts", key::kExpertsUsed.hf},
    {"expert_intermediate_size", key::kExpertWidth.hf},
    {"hidden_activation", key::kActivation.hf},
    {"n_embd", key::kHidden.hf},
    {"n_head", key::kHeads.hf},
    {"num_heads", key::kHeads.hf},
    {"n_layer", key::kLayers.hf},
    {"depth", key::kLayers.hf},
    {"n_positions", key::kContext.hf},
    {"layer_norm_epsilon", key::kLayerNormEpsilon.hf},
    {"rotary_emb_base", key::kRopeBase.hf},
    {"attn_factor", key::kYarnGain.hf},
    {"rope.scale_linear", key::kScalingFactor.gguf},
}};

}  // namespace

Config::Config(const ModelFiles& files) : gguf_(files.format == ModelFiles::Format::gguf) {
  const std::string_view field = gguf_ ? "general.architecture" : "model_type";
  const auto architecture = files.metadata.find(field);
  if (architecture == files.metadata.end() || !architecture->is_string()) {
    fail("it has no {}, so it is not a language model that Hone can read", field);
  }
  architecture_ = architecture->get<std::string>();

  adopt(files.metadata, gguf_ ? architecture_ + "." : "");
  for (const char* section : {"text_config", "rope_parameters", "rope_scaling"}) {
    if (const auto found = values_.find(section); found != values_.end()) adopt(*found->second);
  }
}

Config Config::vision(const ModelFiles& files) {
  Config config(files);
  const json* section = config.value({"", "vision_config"});
  config.values_.clear();
  if (config.gguf_) {
    config.adopt(files.metadata, config.architecture_ + ".vision.");
    config.adopt(files.metadata, "clip.vision.");
  } else if (section != nullptr) {
    config.adopt(*section);
    return config.section({"", "rope_parameters"});
  }
  return config;
}

// Takes the object's members over any of the same name. A null is no value.
void Config::adopt(const json& object, std::string_view prefix) {
  if (!object.is_object()) fail("a section of its config.json is not an object; download it again");
  for (const auto& [alias, name] : kAliases) {
    const auto found = object.find(fmt::format("{}{}", prefix, alias));
    if (found != object.end() && !found->is_null()) values_[std::string(name)] = &*found;
  }
  for (const auto& [name, value] : object.get_ref<const json::object_t&>()) {
    if (name.size() > prefix.size() && name.starts_with(prefix) && !value.is_null()) {
      values_[name.substr(prefix.size())] = &value;
    }
  }
}

void Config::assume(std::string_view defaults) { defaults_ = std::make_shared<json>(json::parse(defaults)); }

Config Config::under(const ModelFiles& files, std::string_view prefix) {
  Config config(files);
  config.values_.clear();
  config.adopt(files.metadata, prefix);
  return config;
}

Config Config::section(Key key) const {
  Config inner = *this;
  if (has(key)) inner.adopt(*value(key));
  return inner;
}

const json* Config::value(Key key) const {
  if (const auto found = values_.find(name(key)); found != values_.end()) return found->second;
  return defaults_ && defaults_->contains(key.hf) ? &defaults_->at(key.hf) : nullptr;
}

bool Config::has_list(Key key) const { return has(key) && value(key)->is_array(); }

bool Config::equals(Key key, std::string_view text) const { return has(key) && *value(key) == json::parse(text); }

template <class T>
std::optional<T> Config::find(Key key) const {
  if (!has(key)) return std::nullopt;
  try {
    return value(key)->get<T>();
  } catch (const json::type_error&) {
    invalid(key, fmt::format("a valid {}", json(T{}).type_name()));
  }
}

template std::optional<bool> Config::find(Key) const;
template std::optional<double> Config::find(Key) const;
template std::optional<std::string> Config::find(Key) const;
template std::optional<std::vector<float>> Config::find(Key) const;
template std::optional<std::vector<int>> Config::find(Key) const;
template std::optional<std::vector<int64_t>> Config::find(Key) const;
template std::optional<std::vector<std::string>> Config::find(Key) const;

int Config::count(Key key, std::optional<int> fallback) const {
  const double value = find<double>(key).value_or(fallback.value_or(0));
  if (!(value >= 1 && value <= key.most && value == std::floor(value))) {
    invalid(key, fmt::format("a whole number from 1 to {}", key.most));
  }
  return static_cast<int>(value);
}

int Config::layer_count(Key key, int layer, std::optional<int> fallback) const {
  if (!has_list(key)) return count(key, fallback);
  const std::vector<int> counts = *find<std::vector<int>>(key);
  if (layer >= std::ssize(counts) || counts[layer] < 1 || counts[layer] > key.most)
    invalid(key, fmt::format("a whole number from 1 to {} for layer {}", key.most, layer));
  return counts[layer];
}

double Config::positive(Key key, std::optional<double> fallback) const {
  const double value = find<double>(key).value_or(fallback.value_or(0));
  if (!(value > 0 && std::isfinite(value))) invalid(key, "a number above 0");
  return value;
}

void Config::invalid(Key key, std::string_view expected) const {
  fail("{}, where Hone needs {}; download or convert the model again", describe(key), expected);
}

void Config::unsupported(Key key, std::string_view feature) const {
  fail("{}, and Hone does not support {}; choose another model or another copy of it", describe(key), feature);
}

std::string Config::describe(Key key) const {
  if (!has(key)) return fmt::format("{} is missing", name(key));
  const json& value = *this->value(key);
  if (value.is_structured()) return fmt::format("{} is an {}", name(key), value.type_name());
  return fmt::format("{} is {}", name(key), value.is_string() ? excerpt(value.get<std::string>()) : value.dump());
}

std::string excerpt(std::string_view text) { return fmt::format("{:?}", text.substr(0, 100)); }

}  // namespace hone
