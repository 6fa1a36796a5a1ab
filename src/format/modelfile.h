// Ollama keeps a model as a manifest, whose layers are its GGUF file and the parts of its Modelfile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hone/request.h"

namespace hone {

// All is empty or unset for a model that has none.
struct Modelfile {
  std::string system;
  std::vector<Message> messages;
  Sampling sampling;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  std::string go_template;          // TEMPLATE
  std::filesystem::path projector;  // an mmproj file
  std::vector<std::filesystem::path> adapters;
  std::string renderer;  // RENDERER: the name of a format that is built into Ollama, and overrules TEMPLATE
};

// Whether `path` is STORE/manifests/HOST/NAMESPACE/MODEL/TAG.
bool is_ollama_manifest(const std::filesystem::path& path);

// STORE, of such a path.
std::filesystem::path ollama_store(const std::filesystem::path& manifest);

struct OllamaLayer {
  std::string kind;  // such as "model", "system" or "params"
  std::filesystem::path blob;

  [[nodiscard]] std::string text() const;
};

std::vector<OllamaLayer> ollama_layers(const std::filesystem::path& manifest);

// The GGUF file that a manifest names. One of Hone's own may name a safetensors folder.
std::filesystem::path ollama_weights(const std::filesystem::path& manifest);

// Refuses, by name, what would change the model's answers and Hone cannot follow.
Modelfile read_modelfile(const std::filesystem::path& manifest);

}  // namespace hone
