#include "tune/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

namespace hone {
namespace {

constexpr int kMostPasses = 4;

// A loss in one workload counts several times over, so that a layout does not buy prefill with decode.
double penalised(double ratio) { return ratio > 1 ? 4 * (ratio - 1) : ratio - 1; }

std::set<int> values_of(Knob knob, const std::vector<Settings>& candidates) {
  std::set<int> values;
  for (const Settings& candidate : candidates) values.insert(candidate[knob]);
  return values;
}

}  // namespace

Search::Search(const Tunable& kernel, const PerWorkload<double>& weights, const TuningResult& result, Referee referee)
    : kernel_(kernel),
      workloads_(kernel.workloads()),
      weights_(weights),
      result_(result),
      referee_(std::move(referee)) {
  for (const Workload workload : workloads_) candidates_[workload] = kernel.candidates(workload);
  // Those that need no compiling come first, and the layout last, when each workload can show its best.
  for (const Knob knob : {Knob::prefetch, Knob::split, Knob::block, Knob::threads, Knob::tile, Knob::vectors,
                          Knob::unroll, Knob::stages}) {
    for (const Workload workload : workloads_) {
      if (weights[workload] > 0 && values_of(knob, candidates_[workload]).size() > 1)
        moves_.push_back({knob, workload});
    }
  }
  moves_.push_back({Knob::panels, {}});
}

bool Search::settled() const {
  const auto pass = static_cast<int>(moves_.size()) + 1;
  return result_.quiet_moves >= pass || result_.moves >= kMostPasses * pass;
}

// Each pass ends by facing the defaults, so a result that was luck does not last.
void Search::move() {
  const size_t index = result_.moves % (moves_.size() + 1);
  const bool changed = contest(index < moves_.size() ? neighbours(moves_[index]) : returns_to_default());
  ++result_.moves;
  result_.quiet_moves = changed ? 0 : result_.quiet_moves + 1;
}

std::vector<Configuration> Search::neighbours(Move move) const {
  if (move.knob == Knob::panels) return other_layouts();
  std::vector<Configuration> found;
  const Settings current = result_.best[move.workload];
  for (const int value : values_of(move.knob, candidates_[move.workload])) {
    // Where the registers do not allow that value alone, another knob gives way.
    std::vector<Settings> with_value = candidates_[move.workload];
    std::erase_if(with_value,
                  [&](const Settings& s) { return s[move.knob] != value || s[Knob::panels] != current[Knob::panels]; });
    if (!with_value.empty()) found.emplace_back(result_.best)[move.workload] = nearest(with_value, current);
  }
  return found;
}

std::vector<Configuration> Search::other_layouts() const {
  std::vector<Configuration> found;
  for (const int panels : values_of(Knob::panels, candidates_[workloads_[0]])) {
    if (panels == result_.best[workloads_[0]][Knob::panels]) continue;
    Configuration& configuration = found.emplace_back(result_.best);
    for (const Workload workload : workloads_) {
      Settings wanted = configuration[workload];
      wanted[Knob::tile] = wanted[Knob::tile] * wanted[Knob::panels] / panels;  // as many registers
      wanted[Knob::panels] = panels;
      configuration[workload] = nearest(candidates_[workload], wanted);
    }
  }
  return found;
}

std::vector<Configuration> Search::returns_to_default() const {
  const Configuration defaults = default_configuration(kernel_);
  std::vector<Configuration> found{defaults};
  for (const Workload workload : workloads_) {
    if (defaults[workload][Knob::panels] != result_.best[workload][Knob::panels]) break;
    found.emplace_back(result_.best)[workload] = defaults[workload];
  }
  return found;
}

bool Search::contest(const std::vector<Configuration>& challengers) {
  std::vector<double> scores(challengers.size());  // below 0 is better than the incumbent
  for (const Workload workload : workloads_) {
    std::vector<Settings> entrants{result_.best[workload]};
    std::vector<size_t> entrant_of;
    for (const Configuration& challenger : challengers) {
      entrant_of.push_back(std::ranges::find(entrants, challenger[workload]) - entrants.begin());
      if (entrant_of.back() == entrants.size()) entrants.push_back(challenger[workload]);
    }
    if (entrants.size() == 1 || weights_[workload] == 0) continue;
    const std::vector<Standing> standings = referee_(workload, entrants);
    for (size_t i = 0; i < scores.size(); ++i)
      scores[i] += weights_[workload] * penalised(standings[entrant_of[i]].ratio);
  }
  const auto winner = std::ranges::min_element(scores);
  if (winner == scores.end() || *winner >= 0) return false;
  result_.best = challengers[winner - scores.begin()];
  return true;
}

void Search::exhaust() {
  struct Extremes {
    Configuration fastest;
    Configuration slowest;
    double slowness = 0;
  };
  std::map<int, Extremes> layouts;
  for (const Workload workload : workloads_) {
    const std::vector<Settings>& all = candidates_[workload];
    const std::vector<Standing> standings = referee_(workload, all);
    std::vector<size_t> ranking(all.size());
    std::iota(ranking.begin(), ranking.end(), 0);
    std::erase_if(ranking, [&](size_t i) { return std::isinf(standings[i].ratio); });
    std::ranges::sort(ranking, {}, [&](size_t i) { return standings[i].seconds; });

    std::map<int, std::vector<size_t>> by_layout;
    for (const size_t i : ranking) by_layout[all[i][Knob::panels]].push_back(i);
    for (const auto& [panels, ranked] : by_layout) {
      Extremes& extremes = layouts[panels];
      extremes.fastest[workload] = all[ranked.front()];
      extremes.slowest[workload] = all[ranked.back()];
      extremes.slowness += weights_[workload] * standings[ranked.back()].seconds / standings[ranking[0]].seconds;
    }
  }

  std::vector<Configuration> finalists;
  for (const auto& [panels, extremes] : layouts) finalists.push_back(extremes.fastest);
  contest(finalists);
  result_.slowest = std::ranges::max(layouts | std::views::values, {}, &Extremes::slowness).slowest;
  result_.exhausted = 1;
  result_.moves = result_.quiet_moves = 0;
  while (!settled()) move();
}

}  // namespace hone
