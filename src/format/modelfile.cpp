#include "format/modelfile.h"

#include <algorithm>
#include <limits>
#include <map>

#include "format/json_file.h"
#include "format/names.h"
#include "format/shard.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr size_t kMaxLayerBytes = 16 * kMiB;

// STORE/manifests
fs::path manifests_folder(const fs::path& manifest) {
  return fs::absolute(manifest).lexically_normal().parent_path().parent_path().parent_path().parent_path();
}

fs::path blob_of(const fs::path& manifest, const json& layer) {
  std::string name = layer.at("digest");
  std::ranges::replace(name, ':', '-');
  if (!stays_inside(name)) fail("its layer {} lies outside Ollama's store", quote(name));
  return ollama_store(manifest) / "blobs" / name;
}

bool is_layer(const json& layer, const std::string& kind) {
  return layer.at("mediaType") == "application/vnd.ollama.image." + kind;
}

std::string read_layer(const fs::path& blob) {
  const File file(blob);
  if (file.size() > kMaxLayerBytes) fail("{} is past the limit of {} MiB", blob.string(), kMaxLayerBytes / kMiB);
  return file.read(0, file.size());
}

template <class T>
std::optional<T> parameter(const json& parameters, const char* name, double lowest = std::numeric_limits<int>::min(),
                           double highest = std::numeric_limits<int>::max()) {
  const json value = parameters.value(name, json());
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value < lowest || value > highest) {
    fail("its Modelfile's PARAMETER {} must be a number from {} to {}", name, lowest, highest);
  }
  return value.get<T>();
}

// The others say how to load the model, or are ones that Ollama itself passes over.
void read_parameters(const json& parameters, Modelfile& modelfile) {
  modelfile.sampling = {.temperature = parameter<float>(parameters, "temperature", 0, 100),
                        .top_k = parameter<int>(parameters, "top_k"),
                        .top_p = parameter<float>(parameters, "top_p", 0, 1),
                        .min_p = parameter<float>(parameters, "min_p", 0, 1),
                        .repetition_penalty = parameter<float>(parameters, "repeat_penalty", 0.001, 100),
                        .presence_penalty = parameter<float>(parameters, "presence_penalty", -100, 100),
                        .frequency_penalty = parameter<float>(parameters, "frequency_penalty", -100, 100),
                        .repeat_last_n = parameter<int>(parameters, "repeat_last_n", -1),
                        .typical_p = parameter<float>(parameters, "typical_p", 0, 1)};
  if (const auto seed = parameter<int64_t>(parameters, "seed", -1, 0x1p62); seed >= 0) modelfile.sampling.seed = seed;
  if (const auto limit = parameter<int>(parameters, "num_predict"); limit > 0) modelfile.max_tokens = limit;
  for (const json& stop : parameters.value("stop", json())) modelfile.stop.push_back(stop);
}

Message read_message(const json& message) {
  static const std::map<std::string, Role> kRoles{
      {"system", Role::system}, {"user", Role::user}, {"assistant", Role::assistant}, {"tool", Role::tool}};
  const auto role = kRoles.find(lower_case(message.value("role", "")));
  if (role == kRoles.end()) fail("its Modelfile has a MESSAGE with the role {}", quote(message.value("role", "")));
  for (const char* part : {"images", "tool_calls"}) {
    if (!message.value(part, json()).empty()) fail("its Modelfile has a MESSAGE with {}, which Hone cannot read", part);
  }
  return {.role = role->second, .content = message.value("content", ""), .reasoning = message.value("thinking", "")};
}

void add_layer(const json& layer, const fs::path& blob, Modelfile& modelfile) {
  const auto parsed = [&] { return parse_json(read_layer(blob), blob.string()); };
  if (is_layer(layer, "adapter")) {
    modelfile.adapters.push_back(blob);
  } else if (is_layer(layer, "projector")) {
    modelfile.projector = blob;
  } else if (is_layer(layer, "system")) {
    modelfile.system = read_layer(blob);
  } else if (is_layer(layer, "params")) {
    read_parameters(parsed(), modelfile);
  } else if (is_layer(layer, "messages")) {
    for (const json& message : parsed()) modelfile.messages.push_back(read_message(message));
  } else if ((is_layer(layer, "template") || is_layer(layer, "prompt")) && fs::exists(blob)) {
    modelfile.go_template = read_layer(blob);  // without it, the model's own template serves
  }
}

// Gives the manifest's contents to `read`, and names the manifest in any error.
template <class Read>
auto with_manifest(const fs::path& manifest, const Read& read) {
  const json contents = read_json_object(manifest);
  try {
    return read(contents);
  } catch (const json::exception& error) {
    fail("{} is damaged ({}); pull or create the model again in Ollama", manifest.string(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", manifest.string(), error.what());
  }
}

}  // namespace

bool is_ollama_manifest(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const fs::path folder = manifests_folder(path);
  return folder.filename() == "manifests" && fs::is_directory(folder.parent_path() / "blobs", ignored);
}

fs::path ollama_store(const fs::path& manifest) { return manifests_folder(manifest).parent_path(); }

fs::path ollama_weights(const fs::path& manifest) {
  return with_manifest(manifest, [&](const json& contents) {
    for (const json& layer : contents.at("layers")) {
      if (is_layer(layer, "model")) return blob_of(manifest, layer);
    }
    fail("it names no GGUF file");
  });
}

std::vector<OllamaLayer> ollama_layers(const fs::path& manifest) {
  return with_manifest(manifest, [&](const json& contents) {
    std::vector<OllamaLayer> layers;
    for (const json& layer : contents.at("layers")) {
      const std::string type = layer.at("mediaType");
      layers.push_back({type.substr(type.rfind('.') + 1), blob_of(manifest, layer)});
    }
    return layers;
  });
}

std::string OllamaLayer::text() const { return read_layer(blob); }

Modelfile read_modelfile(const fs::path& manifest) {
  return with_manifest(manifest, [&](const json& contents) {
    Modelfile modelfile;
    for (const json& layer : contents.at("layers")) add_layer(layer, blob_of(manifest, layer), modelfile);
    const json config = contents.value("config", json());
    if (config.contains("digest") && fs::is_regular_file(blob_of(manifest, config))) {
      modelfile.renderer = read_json_object(blob_of(manifest, config)).value("renderer", "");
    }
    return modelfile;
  });
}

}  // namespace hone
