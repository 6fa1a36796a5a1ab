#pragma once

#include <string_view>
#include <vector>

#include "models/vision/tower.h"

namespace hone {

constexpr int kMostPixels = 1 << 26;  // a phone's largest usual photograph has 50 million

// A decoded image.
struct Picture {
  // Upright, and on white. Throws InvalidRequest if the file is broken, of another format, or past kMostPixels.
  static Picture decode(std::string_view file);
  [[nodiscard]] Picture resized(Size to, VisionTower::Filter filter) const;

  Size size;
  std::vector<uint8_t> rgb;  // [y][x][channel]
};

}  // namespace hone
