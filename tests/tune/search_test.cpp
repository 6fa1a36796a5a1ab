// The search, on made-up timings.

#include "tune/search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "backend/cpu/kernels/matmul.h"

namespace hone::cpu {
namespace {

const MatmulKernel kKernel({"any", 16, 32, true}, {Type::q4_k, 64, 256});
const PerWorkload<double> kWeights{{1, 0.5, 0, 1}};

// Best at one panel, a tile of 8 and a long prefetch.
double seconds(const Settings& s) {
  const auto off = [](int value, int best) { return std::abs(std::log2((value + 1.0) / (best + 1))); };
  return 1 + 0.3 * off(s[Knob::panels], 1) + 0.2 * off(s[Knob::tile], 8) + 0.1 * off(s[Knob::prefetch], 4096) +
         0.1 * s[Knob::unroll] + 0.05 * off(s[Knob::split], 128) + 0.05 * off(s[Knob::stages], 0) +
         0.05 * off(s[Knob::block], 128);
}

std::vector<Standing> referee(Workload /*workload*/, std::span<const Settings> entrants) {
  return race(entrants.size(), [&](size_t i) { return seconds(entrants[i]); });
}

TuningResult exhausted() {
  Search search(kKernel, kWeights, {.best = default_configuration(kKernel)}, referee);
  search.exhaust();
  return search.result();
}

TEST(Search, ExhaustingFindsTheExtremes) {
  const TuningResult result = exhausted();
  EXPECT_EQ(describe(result.best[Workload::few]), "panels=1 tile=8 unroll=1 prefetch=4096 split=128");
  EXPECT_EQ(describe(result.slowest[Workload::few]), "panels=4 tile=2 unroll=2 split=512 stages=1");
}

TEST(Search, ClimbsFromTheSlowestToTheBestThoughRestartedAtEveryMove) {
  const TuningResult known = exhausted();
  TuningResult result{.best = known.slowest};
  for (int moves = 0; moves < 100; ++moves) {
    Search search(kKernel, kWeights, result, referee);
    if (search.settled()) break;
    search.move();
    result = search.result();
  }
  EXPECT_LT(result.moves, 100);
  EXPECT_EQ(result.best, known.best);
}

TEST(Search, NeverAdoptsACandidateThatFailsItsCheck) {
  const auto strict = [](Workload workload, std::span<const Settings> entrants) {
    std::vector<Standing> standings = referee(workload, entrants);
    for (size_t i = 0; i < entrants.size(); ++i) {
      if (entrants[i][Knob::panels] == 1) standings[i] = {INFINITY, INFINITY};
    }
    return standings;
  };
  Search search(kKernel, kWeights, {.best = default_configuration(kKernel)}, strict);
  while (!search.settled()) search.move();
  EXPECT_EQ(search.result().best[Workload::one][Knob::panels], 2);
}

TEST(Race, SeesThroughDriftAndIgnoresNoise) {
  std::mt19937 random;
  std::normal_distribution<double> noise(1, 0.02);
  double drift = 1;
  std::array<int, 4> samples{};
  const std::vector<Standing> standings = race(4, [&](size_t i) {
    ++samples[i];
    return std::array{1.0, 0.995, 0.94, 2.0}[i] * (drift *= 1.005) * noise(random);
  });
  EXPECT_EQ(standings[1].ratio, 1);
  EXPECT_NEAR(standings[2].ratio, 0.94, 0.03);
  EXPECT_LT(samples[3], samples[2]);
}

}  // namespace
}  // namespace hone::cpu
