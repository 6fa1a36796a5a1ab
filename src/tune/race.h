#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <vector>

namespace hone {

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values);

struct Standing {
  double seconds = 0;  // the median
  double ratio = 1;    // to the first entrant in the same rounds; exactly 1 unless they differ by more than the noise
};

// Times the entrants round by round, so that a drifting machine treats them alike. Clear losers leave early.
// `sample(i)` runs entrant i once and returns its seconds.
std::vector<Standing> race(size_t entrants, const std::function<double(size_t)>& sample);

}  // namespace hone
