#pragma once

#include <functional>
#include <optional>

#include "format/model_files.h"
#include "graph/graph.h"
#include "hone/options.h"

namespace hone {

struct Size {
  int width = 0;
  int height = 0;

  [[nodiscard]] int area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

// How an image enters a prompt. The tower sees each tile alone.
struct Tiling {
  std::vector<Size> resizes;       // one after another. The last is then cut into tiles, row by row
  Size tile;                       // pixels
  bool overview = false;           // a last tile shows all of it
  std::vector<std::string> texts;  // before each tile's tokens, and after the last's

  [[nodiscard]] int tiles() const { return static_cast<int>(texts.size()) - 1; }
};

// Turns a tile's patches into rows of the language model: one for each square of `merge` by `merge` patches.
struct VisionTower {
  enum class Filter : uint8_t { bilinear = 1, bicubic, lanczos };  // by their lobes

  std::function<Tiling(Size image)> tiling;
  Filter filter = Filter::bicubic;
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};  // of red, green and blue, from 0 to 1
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  int patch = 0;               // pixels on a side
  bool channels_last = false;  // a patch's row is [y][x][channel], and not [channel][y][x]
  int merge = 1;
  int most_tokens = 0;  // of a tile

  // Patches come square by square. A patch's coordinates are its row, its column, and its number row by row.
  Graph trunk;
  // If set: a square of position embeddings, which is stretched over the tile. A patch's follows its pixels.
  std::optional<Matrix> position_grid;
  // Its input is the mean of a square's rows or else, for each of the trunk's `parts` results, those rows end to end.
  Graph projector;
  bool averages = false;
  int parts = 1;

  std::string marker;       // what a chat template writes for an image
  std::string placeholder;  // the token that stands in a tile's places. Empty: the first
  bool mrope = false;       // a tile's tokens have rows and columns, and move the text on by its longer side

  [[nodiscard]] Size grid(Size tile) const { return {tile.width / patch / merge, tile.height / patch / merge}; }
};

struct Vision {
  ModelFiles files;  // without their metadata
  VisionTower tower;
};

// The tower of a model whose graph is `text`: from `options.projector`, its own files, or an mmproj file beside them.
// Nothing if there is none that suits. Throws if the one that was named does not. Matrices stay on the disk.
std::optional<Vision> find_vision(const ModelFiles& model, const Graph& text, const EngineOptions& options);

}  // namespace hone
