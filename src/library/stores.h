// Where each program keeps its models, and what it calls them.
#pragma once

#include <vector>

#include "library/local_models.h"

namespace hone {

// Hugging Face's cache, LM Studio's, llama.cpp's and then Ollama's. Names may repeat. What cannot be read is left out.
std::vector<LocalModel> scan_stores();

// The path that other programs take: of an Ollama model, its GGUF file and not its manifest.
std::filesystem::path weights_path(const LocalModel& model);

}  // namespace hone
