#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/random_graph.h"
#include "hone/request.h"

namespace hone::doctor {

// For each step, how many tokens each sequence brings. A GPU has other kernels for 1, and for up to 16, 128 and more.
using Steps = std::vector<std::vector<int>>;

// A small graph, and the steps to run it in.
struct OperatorCase {
  std::string name;
  bool quick = false;                       // one of the few that together use every kernel source
  std::function<void(RandomGraph&)> build;  // its last node is compared
  double tolerance = 0;                     // of any one token's row, relative to its size
  int cache_bits = 8;
  Steps steps = {{1}, {0, 21}, {1, 1, 1}, {3, 0, 4}, {0, 0, 16}, {66, 1, 2}, {1}};
  int depth = 0;  // the position at which every sequence starts: see RandomSequence
  // If set, it takes the reference operators' place. It gives the row of the last of a sequence's tokens.
  std::function<std::vector<float>(std::span<const Token>)> expected;
  // If set, a GPU caches this many experts of each layer, and has room to upload two more for a prompt.
  std::optional<int> cached_experts;
  bool looks_ahead = false;  // every chunk is an image, or an encoder's whole sequence, and so has no drafts
};

// Those that tell the most come first, for a caller who may run out of time.
const std::vector<OperatorCase>& operator_cases();

}  // namespace hone::doctor
