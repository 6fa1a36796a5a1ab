#include "tune/race.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr size_t kFewestRounds = 3;
constexpr size_t kMostRounds = 15;
constexpr double kClearLoss = 1.10;     // behind the leader
constexpr double kSmallestWin = 0.015;  // less may not survive outside the trial

// The median ratio of paired times, if it stands out from their scatter; or else 1.
double significant_ratio(const std::vector<double>& times, const std::vector<double>& incumbent) {
  std::vector<double> logs(times.size());
  for (size_t round = 0; round < logs.size(); ++round) logs[round] = std::log(times[round] / incumbent[round]);
  const double middle = median(logs);
  for (double& value : logs) value = std::abs(value - middle);
  // For normal noise, a median's standard error is 1.86 median deviations over the root of the count.
  const double error = 1.86 * median(logs) / std::sqrt(static_cast<double>(logs.size()));
  return std::abs(middle) > std::max(kSmallestWin, 2.5 * error) ? std::exp(middle) : 1;
}

}  // namespace

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::vector<Standing> race(size_t entrants, const std::function<double(size_t)>& sample) {
  std::vector<std::vector<double>> times(entrants);
  std::vector<size_t> running(entrants);
  for (size_t i = 0; i < entrants; ++i) running[i] = i;

  for (size_t round = 1; round <= kMostRounds; ++round) {
    for (const size_t i : running) times[i].push_back(sample(i));
    std::ranges::reverse(running);
    if (round < kFewestRounds) continue;

    // Noise only adds time, so an entrant's best is the fairest thing to drop it by.
    const auto best = [&](size_t i) { return std::ranges::min(times[i]); };
    const double leader = best(std::ranges::min(running, {}, best));
    const auto lost = [&](size_t i) { return best(i) > leader * kClearLoss; };
    if (std::ranges::count_if(running, std::not_fn(lost)) == 1) break;
    std::erase_if(running, [&](size_t i) { return i != 0 && lost(i); });
  }

  std::vector<Standing> standings;
  standings.reserve(entrants);
  for (const auto& own : times) standings.push_back({median(own), significant_ratio(own, times[0])});
  return standings;
}

}  // namespace hone
