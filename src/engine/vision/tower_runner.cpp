#include "engine/vision/tower_runner.h"

#include <cmath>

namespace hone {
namespace {

// Bilinear, with the corners of the square of embeddings on the corners of the patches.
void write_position(std::span<const float> square, const Coordinates& patch, Size patches, std::span<float> out) {
  const auto side = static_cast<int>(std::sqrt(square.size() / out.size()));
  const auto place = [&](int index, int count) {
    const float at = static_cast<float>(index * (side - 1)) / static_cast<float>(std::max(count - 1, 1));
    return std::pair(static_cast<int>(at), at - std::floor(at));
  };
  const auto [top, down] = place(patch[0], patches.height);
  const auto [left, across] = place(patch[1], patches.width);
  for (const int y : {0, 1}) {
    for (const int x : {0, 1}) {
      const float weight = (y == 1 ? down : 1 - down) * (x == 1 ? across : 1 - across);
      const auto corner =
          reference::row(square, std::min(top + y, side - 1) * side + std::min(left + x, side - 1), out.size());
      for (size_t i = 0; i < out.size(); ++i) out[i] += weight * corner[i];
    }
  }
}

std::span<const std::span<float>> run_rows(place::Encoder& encoder, const std::vector<float>& rows, int count,
                                           std::span<const Coordinates> coordinates = {}) {
  const std::vector<Token> unread(count);
  const Chunk chunk{.tokens = unread, .outputs = count, .rows = rows.data(), .coordinates = coordinates};
  return encoder.run({&chunk, 1});
}

}  // namespace

TowerRunner::TowerRunner(const VisionTower& tower, const EngineOptions& options)
    : tower_(tower),
      pool_(shared_pool(options.threads)),
      trunk_(tower.trunk, options, tower.most_tokens * tower.merge * tower.merge),
      projector_(tower.projector, options, tower.most_tokens) {}

size_t TowerRunner::bytes(Size tile) const {
  size_t bytes = 0;
  for (const place::Encoder* part : {&trunk_, &projector_}) {
    const int tokens = part->on_gpu() ? tower_.most_tokens : tower_.grid(tile).area();
    bytes += part->limits().weight_bytes + part->limits().scratch_bytes / tower_.most_tokens * tokens;
  }
  return bytes;
}

std::vector<float> TowerRunner::encode(Picture picture, const Tiling& tiling, const std::function<bool()>& wanted) {
  for (const Size size : tiling.resizes) picture = picture.resized(size, tower_.filter);
  std::vector<float> rows;
  for (int y = 0; y < picture.size.height; y += tiling.tile.height) {
    for (int x = 0; x < picture.size.width && wanted(); x += tiling.tile.width)
      encode_tile(picture, {x, y}, tiling.tile, rows);
  }
  if (tiling.overview && wanted()) encode_tile(picture.resized(tiling.tile, tower_.filter), {}, tiling.tile, rows);
  trunk_.rest();
  projector_.rest();
  return rows;
}

void TowerRunner::encode_tile(const Picture& picture, Size corner, Size tile, std::vector<float>& rows) {
  const int side = tower_.merge;
  const Size grid = tower_.grid(tile);
  const Size patches{grid.width * side, grid.height * side};
  const size_t width = tower_.trunk.input_width();
  const std::optional<Matrix>& square = tower_.position_grid;
  const std::vector<float> positions = square ? square->read_floats(0, 0, square->rows) : std::vector<float>();
  std::vector<float> inputs(patches.area() * width);
  std::vector<Coordinates> coordinates(patches.area());
  pool_.run(grid.area(), [&](int token) {
    for (int within = 0; within < side * side; ++within) {
      const int y = token / grid.width * side + within / side;
      const int x = token % grid.width * side + within % side;
      const size_t index = size_t{1} * token * side * side + within;
      const std::span<float> row = reference::row(std::span(inputs), index, width);
      coordinates[index] = {y, x, y * patches.width + x};
      write_pixels(picture, {corner.width + x * tower_.patch, corner.height + y * tower_.patch}, row.data());
      if (square) write_position(positions, coordinates[index], patches, row.last(square->columns));
    }
  });
  inputs = merge(run_rows(trunk_, inputs, patches.area(), coordinates));
  for (const std::span<float> row : run_rows(projector_, inputs, grid.area()))
    rows.insert(rows.end(), row.begin(), row.end());
}

void TowerRunner::write_pixels(const Picture& picture, Size corner, float* row) const {
  const int side = tower_.patch;
  for (int channel = 0; channel < 3; ++channel) {
    const float mean = 255 * tower_.mean[channel];
    const float deviation = 255 * tower_.deviation[channel];
    for (int y = 0; y < side; ++y) {
      const uint8_t* line =
          &picture.rgb[3 * (size_t{1} * (corner.height + y) * picture.size.width + corner.width) + channel];
      for (ptrdiff_t x = 0; x < side; ++x) {
        const ptrdiff_t pixel = ptrdiff_t{y} * side + x;
        row[tower_.channels_last ? 3 * pixel + channel : ptrdiff_t{channel} * side * side + pixel] =
            (static_cast<float>(line[3 * x]) - mean) / deviation;
      }
    }
  }
}

// The projector's input.
std::vector<float> TowerRunner::merge(std::span<const std::span<float>> patches) const {
  const size_t each = size_t{1} * tower_.merge * tower_.merge;
  const size_t width = tower_.projector.input_width();
  const size_t part_width = patches[0].size() / tower_.parts;
  const float share = tower_.averages ? 1.0F / static_cast<float>(each) : 1;
  std::vector<float> rows(patches.size() / each * width);
  for (size_t patch = 0; patch < patches.size(); ++patch) {
    for (int part = 0; part < tower_.parts; ++part) {
      float* to = &rows[patch / each * width + (tower_.averages ? 0 : (part * each + patch % each) * part_width)];
      for (const float element : reference::row(patches[patch], part, part_width)) *to++ += share * element;
    }
  }
  return rows;
}

}  // namespace hone
