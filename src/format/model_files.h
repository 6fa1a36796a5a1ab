#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "format/modelfile.h"
#include "format/tensor.h"

namespace hone {

// A model as it lies on the disk: checked headers, and no weights in memory.
struct ModelFiles {
  enum class Format { gguf, safetensors };

  Format format = Format::gguf;
  std::filesystem::path path;  // the first shard, or the folder (which also holds tokenizer.json and the like)
  std::string name;            // the file's stem, the folder's name, or org/repo for a folder of the hub's cache
  nlohmann::json metadata;     // GGUF's keys as one flat object (its strings are any bytes), or config.json
  std::map<std::string, Tensor, std::less<>> tensors;
  Modelfile modelfile;
};

// Opens a GGUF file, any shard of a set, a folder that holds one such model, a safetensors folder, or a
// manifest in Ollama's store.
ModelFiles open_model_files(const std::filesystem::path& path);

// As EngineOptions::metadata says. Of a folder, only the pooling can be replaced.
void override_metadata(ModelFiles& model, const std::map<std::string, std::string>& values);

// The mmproj files that may hold a GGUF model's vision tower, best first.
std::vector<std::filesystem::path> projectors_beside(const ModelFiles& model);

// The files that a model.safetensors.index.json lists, each once. None leads out of the index's folder.
std::vector<std::string> indexed_shards(const std::filesystem::path& index);

}  // namespace hone
