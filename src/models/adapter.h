#pragma once

#include <filesystem>

#include "models/model.h"
#include "models/weight_reader.h"

namespace hone {

// Adds a LoRA adapter, from a GGUF file or a PEFT folder, to a model of either format. Each matmul that it names gains
// scale * B (A x) as two small matmuls, so the model's own weights stay as they are. Throws if any of it has no place.
void apply_adapter(const std::filesystem::path& path, double scale, const Adaptables& adaptables, Model& model);

}  // namespace hone
