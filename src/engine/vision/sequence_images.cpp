#include "engine/vision/sequence_images.h"

#include <algorithm>
#include <climits>
#include <optional>

namespace hone {

// A key has only 31 bits of the hash. So the token that opens an image gets one too, and two must be equal before any
// of its state is shared.
void SequenceImages::write_keys(std::span<Token> tokens) const {
  for (const Tile& tile : tiles_) {
    for (int i = tile.first_row == 0 && tile.position > 0 ? -1 : 0; i < tile.tokens; ++i) {
      const int row = tile.first_row + i;
      const Digest hash = digest(std::as_bytes(std::span(&row, 1)), tile.key);
      tokens[tile.position + i] = static_cast<Token>(hash.low | uint32_t{1} << 31);
    }
  }
}

SequenceImages::Stretch SequenceImages::reach(int position, const std::function<void()>& wake) {
  constexpr int kImagesAhead = 2;  // so that one is encoded while the one before is read
  std::optional<Stretch> stretch;
  int images = 0;
  for (Tile& tile : tiles_) {
    if (tile.end() <= position) {
      tile.rows = nullptr;
      continue;
    }
    images += images == 0 || tile.first_row == 0 ? 1 : 0;
    if (images <= kImagesAhead && !tile.rows) tile.rows = tile.encode(wake);
    if (stretch) continue;
    if (!tile.rows || tile.rows() == nullptr || (layout_.whole && position < tile.position)) {
      stretch = {std::max(position, tile.position)};
    } else if (layout_.whole) {
      stretch = {tile.end(), true};
    }
  }
  return stretch.value_or(Stretch{INT_MAX});
}

void SequenceImages::complete(Chunk& chunk) {
  if (tiles_.empty()) return;
  rows_.clear();
  coordinates_.clear();
  for (int position = chunk.position; position < chunk.position + std::ssize(chunk.tokens); ++position) {
    const auto tile = std::ranges::upper_bound(tiles_, position, {}, &Tile::end);
    const int shift = tile == tiles_.begin() ? 0 : tile[-1].shift;
    const int index = tile == tiles_.end() ? -1 : position - tile->position;
    rows_.push_back(index < 0 ? nullptr : tile->rows() + ptrdiff_t{tile->first_row + index} * layout_.row_width);
    const int base = position + shift - std::max(index, 0);
    coordinates_.push_back(index < 0 ? Coordinates{base, base, base}
                                     : Coordinates{base, base + index / tile->columns, base + index % tile->columns});
  }
  chunk.image_rows = rows_;
  chunk.is_image = layout_.whole && rows_[0] != nullptr;
  if (layout_.mrope) chunk.coordinates = coordinates_;
}

}  // namespace hone
