#pragma once

#include <random>
#include <vector>

#include "graph/lone_sequence.h"

namespace hone {

// Tokens a second, in all the sequences together: the medians of some rounds.
struct Speed {
  double prefill = 0;
  double decode = 0;
  double best_decode = 0;
  int rounds = 0;
};

// Times a runner's steps on random tokens, with no sampling or text. Depth is made by
// copying one real KV page, which takes no time and costs the same to read.
class Stopwatch {
 public:
  // Steps may add up to `tokens` after `depth`.
  Stopwatch(Runner& runner, int depth, int tokens, int sequences = 1);

  // A prompt for one sequence, and then decode steps for all. Returns the seconds that they took.
  double round(int prompt_tokens, int steps);
  // The two halves of a round, which do not count towards `speed`.
  double prefill(int tokens);
  double decode(int steps);

  [[nodiscard]] Speed speed() const;

 private:
  void step(std::span<LoneSequence> sequences, int position, int tokens);

  Runner& runner_;
  int depth_;
  std::vector<LoneSequence> sequences_;
  std::mt19937 random_;
  std::vector<double> prefills_;  // [round]
  std::vector<double> decodes_;
};

}  // namespace hone
