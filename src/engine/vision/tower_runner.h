#pragma once

#include "base/thread_pool.h"
#include "engine/vision/picture.h"
#include "place/encoder.h"

namespace hone {

// A vision tower with its kernels and weights loaded. For one thread.
class TowerRunner {
 public:
  // The tower must outlive it.
  TowerRunner(const VisionTower& tower, const EngineOptions& options);

  // A row for each token of each tile. It stops between tiles, and gives too few, once `wanted` is false.
  std::vector<float> encode(Picture picture, const Tiling& tiling, const std::function<bool()>& wanted);

  // Its weights, and the scratch memory that a tile of this size takes.
  [[nodiscard]] size_t bytes(Size tile) const;

 private:
  void encode_tile(const Picture& picture, Size corner, Size tile, std::vector<float>& rows);
  void write_pixels(const Picture& picture, Size corner, float* row) const;
  [[nodiscard]] std::vector<float> merge(std::span<const std::span<float>> patches) const;

  const VisionTower& tower_;
  ThreadPool& pool_;
  place::Encoder trunk_;
  place::Encoder projector_;
};

}  // namespace hone
