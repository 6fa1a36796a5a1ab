#pragma once

#include <string>

#include "format/model_files.h"

namespace hone::doctor {

// How much of Qwen3.6-35B-A3B to make. As in bench/make_model.py, the vocabulary goes with the layers, so a tenth of
// them costs a tenth of the whole in every part.
struct ModelSize {
  static constexpr int kLayers = 40;
  static constexpr int kPeriod = 4;  // layers, of which the last attends
  static constexpr int kExperts = 256;

  int layers = kPeriod;
  int experts = kExperts;  // fewer save memory, and a decoded token reads as much
  bool miniature = false;  // three narrow layers in place of all that, for a software device

  // Such as "8 of 40 layers".
  [[nodiscard]] std::string describe() const;
};

// The benchmark model in Q4_K_M, with random weights that are the same each time. It takes about 40 MB at any size,
// since its tensors are windows on a few runs of blocks.
ModelFiles benchmark_model(const ModelSize& size);

}  // namespace hone::doctor
