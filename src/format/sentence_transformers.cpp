#include "format/sentence_transformers.h"

#include "base/fail.h"
#include "format/json_file.h"
#include "format/names.h"
#include "format/shard.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Older folders have a flag for each mode, and newer ones its name.
PoolingType read_pooling(const fs::path& file) {
  static const std::map<std::string, PoolingType> kModes{{"mean", PoolingType::mean},
                                                         {"mean_tokens", PoolingType::mean},
                                                         {"cls", PoolingType::first},
                                                         {"cls_token", PoolingType::first},
                                                         {"lasttoken", PoolingType::last}};
  constexpr std::string_view kFlag = "pooling_mode_";
  const json config = read_json_object(file);
  std::vector<std::string> modes;
  for (const json& mode : config.value("pooling_mode", json())) modes.push_back(mode);
  for (const auto& [key, value] : config.items()) {
    if (key.starts_with(kFlag) && value == true) modes.push_back(key.substr(kFlag.size()));
  }
  if (modes.size() != 1 || !kModes.contains(modes[0])) {
    fail("{} asks for the pooling {}, and Hone has mean, cls and lasttoken", file.string(), quote(json(modes).dump()));
  }
  return kModes.at(modes[0]);
}

// Python's name for a class, less its module.
std::string class_name(const std::string& qualified) { return qualified.substr(qualified.rfind('.') + 1); }

void add_dense(const fs::path& folder, ModelFiles& model) {
  json& activations = model.metadata["dense_activations"];
  const std::string prefix = fmt::format("dense_{}", 2 + activations.size());
  activations.push_back(class_name(read_json_object(folder / "config.json").value("activation_function", "Tanh")));
  for (auto& [name, tensor] : read_safetensors(std::make_shared<const File>(folder / "model.safetensors")).tensors)
    model.tensors[prefix + '.' + class_name(name)] = std::move(tensor);
}

void add_module(const json& module, ModelFiles& model) {
  const std::string type = class_name(module.at("type"));
  const std::string path = module.value("path", "");
  if (!path.empty() && !stays_inside(path)) fail("the module {} lies outside the model's folder", quote(path));
  if (type == "Pooling") {
    model.metadata["pooling_type"] = read_pooling(model.path / path / "config.json");
  } else if (type == "Dense") {
    add_dense(model.path / path, model);
  } else if (type == "LogitScore") {
    model.metadata["pooling_type"] = PoolingType::rank;
  } else if (type != "Transformer" && type != "Normalize") {
    fail("{} has the sentence-transformers module {}, which Hone does not support", model.path.string(), quote(type));
  }
}

}  // namespace

void add_sentence_transformers_modules(ModelFiles& model) try {
  if (!fs::exists(model.path / "modules.json")) return;
  const File file(model.path / "modules.json");
  if (file.size() > kMaxJsonBytes) fail_corrupt(file, "it is too long");
  for (const json& module : parse_json(file.read(0, file.size()), file.path().string())) add_module(module, model);
  for (const auto& [name, key] :
       {std::pair("sentence_bert_config.json", "max_seq_length"), {"tokenizer_config.json", "model_max_length"}}) {
    const json length = fs::exists(model.path / name) ? read_json_object(model.path / name).value(key, json()) : json();
    if (length.is_number() && length <= 1 << 30) model.metadata.emplace("max_seq_length", length);
  }
} catch (const json::exception& error) {
  fail("{}: its modules.json, or a module, is damaged ({}); download it again", model.path.string(), error.what());
}

}  // namespace hone
