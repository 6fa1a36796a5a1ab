#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/hash.h"
#include "graph/runner.h"

namespace hone {

// The images in one sequence's prompt: their keys in the prefix cache, their rows, and the positions that they shift.
class SequenceImages {
 public:
  // How far a sequence can go in one chunk.
  struct Stretch {
    int end = 0;
    bool whole = false;  // it cannot be cut short, since its tokens see each other
  };

  // Gives an image's rows, or null until they are ready. They last as long as it does.
  using Rows = std::function<const float*()>;
  struct Tile {
    int position = 0;
    int columns = 0;
    int tokens = 0;
    int first_row = 0;  // among its image's
    int shift = 0;      // of RoPE's positions against the KV cache's, from its end on
    Digest key;         // its image's
    std::function<Rows(const std::function<void()>& wake)> encode;
    Rows rows;  // while they are needed
    [[nodiscard]] int end() const { return position + tokens; }
  };
  struct Layout {
    int row_width = 0;
    bool mrope = false;
    bool whole = false;  // Graph::needs_whole_images
  };

  SequenceImages() = default;
  SequenceImages(std::vector<Tile> tiles, Layout layout) : tiles_(std::move(tiles)), layout_(layout) {}

  [[nodiscard]] bool empty() const { return tiles_.empty(); }
  // Replaces the tiles' tokens by negative ones that come from the images' hashes.
  void write_keys(std::span<Token> tokens) const;

  // Has the next images encoded, and lets go of those that are behind. `wake` is called when one is ready, which may
  // lengthen the stretch. Throws if one failed.
  Stretch reach(int position, const std::function<void()>& wake);
  // Gives a chunk within that stretch its rows and coordinates. They last until the next call.
  void complete(Chunk& chunk);

 private:
  std::vector<Tile> tiles_;
  Layout layout_;
  std::vector<const float*> rows_;
  std::vector<Coordinates> coordinates_;
};

}  // namespace hone
