#pragma once

#include <random>
#include <vector>

#include "graph/lone_sequence.h"

namespace hone {

// Times a runner's steps on random tokens, with no sampling or text. Depth is made by
// copying one real KV page, which takes no time and costs the same to read.
class Stopwatch {
 public:
  // Steps may add up to `tokens` after `depth`.
  Stopwatch(Runner& runner, int depth, int tokens, int sequences = 1);

  // Tokens a second, in all the sequences together.
  double prefill(int tokens);
  double decode(int steps);

 private:
  void step(std::span<LoneSequence> sequences, int position, int tokens);

  Runner& runner_;
  int depth_;
  std::vector<LoneSequence> sequences_;
  std::mt19937 random_;
};

}  // namespace hone
