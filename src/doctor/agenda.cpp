#include "doctor/agenda.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/numbers.h"
#include "base/topology.h"
#include "doctor/operators/cases.h"
#include "doctor/steps/backend.h"

namespace hone::doctor {
namespace {

// All but the weight are seconds.
struct Policy {
  Step step;
  double weight;    // when the time is divided
  double least;     // with less it would only compile and load
  double most;      // with more it would tell no more
  double patience;  // with one part, on hardware
};
constexpr std::array kPolicies{
    Policy{Step::limits, 1, 4, 15, 30},      Policy{Step::operators, 6, 6, 1e6, 90},
    Policy{Step::agreement, 4, 12, 60, 300}, Policy{Step::speed, 5, 12, 120, 300},
    Policy{Step::kernels, 3, 6, 120, 300},   Policy{Step::tuning, 5, 12, 240, 600},
    Policy{Step::threads, 3, 6, 120, 300},
};

constexpr double kSoftwareSlowness = 4;
constexpr int kRetriedFailures = 2;  // of one step; more are likely to have the same cause

// On a software device, a step that loads a model waits for the one before it to finish. Otherwise each would spend
// its time compiling the same kernels, and be stopped.
bool is_software_model(const TestedDevice& device, Step step) { return device.software && step >= Step::agreement; }

Policy policy_for(const TestedDevice& device, Step step) {
  Policy policy = *std::ranges::find(kPolicies, step, &Policy::step);
  if (!device.software) return policy;
  policy.patience *= kSoftwareSlowness;
  policy.most *= kSoftwareSlowness;
  policy.least *= is_software_model(device, step) ? kSoftwareSlowness : 2;
  if (is_software_model(device, step)) policy.weight *= kSoftwareSlowness;  // it stands for those that wait
  return policy;
}

// A hardware GPU is what we know least of.
double weight_of(const TestedDevice& device) {
  return device.software ? 0.3 : device.label == "cpu" ? 1 : device.twin ? 1.5 : 3;
}

// A case compiles on two threads, and its kernels take the device next to no time.
int operator_workers(const TestedDevice& device) {
  constexpr size_t kWorkerBytes = 2 * kGiB;
  const size_t room = std::min({host_room(), device.free_bytes, device.most_bytes});
  return device.software ? 1 : std::clamp(std::min<int>(topology().cores / 2, room / kWorkerBytes), 1, 8);
}

// The most telling case is a whole model, whose kernels a software device would take all its time to compile.
std::vector<std::string> case_names(bool smallest_first) {
  std::multimap<size_t, std::string> by_size;
  for (const OperatorCase& test : operator_cases()) {
    RandomGraph builder;
    if (smallest_first && test.quick) test.build(builder);
    by_size.emplace(builder.graph.nodes().empty() ? SIZE_MAX : builder.graph.nodes().size(), test.name);
  }
  const auto names = by_size | std::views::values;
  return {names.begin(), names.end()};
}

// The features to go without, in turn. The first try has them all, since a failure may not come again.
std::vector<std::string> retry_order(const TestedDevice& device, const std::vector<Outcome>& outcomes) {
  std::vector<std::string> order = device.features;
  std::ranges::stable_partition(order, [&](const std::string& feature) {
    return std::ranges::any_of(outcomes, [&](const Outcome& one) {
      return one.subject.device == device.label && one.subject.without == feature && one.result == Result::ok;
    });
  });
  if (order.size() > 1) order.emplace_back(kEveryFeature);
  order.insert(order.begin(), kNoFeature);
  return order;
}

}  // namespace

std::vector<std::string> parts_of(Step step, const TestedDevice& device) {
  std::vector<std::string> parts;
  if (step == Step::operators) {
    static const std::vector<std::string> usual = case_names(false);
    if (!device.software) return usual;
    static const std::vector<std::string> smallest_first = case_names(true);
    parts = smallest_first;
  } else if (step == Step::speed || step == Step::kernels) {
    parts = {"shallow", "deep"};
  } else if (step != Step::threads) {
    parts = {""};
  } else if (device.label == "cpu") {
    for (int threads = 1; threads < topology().cores; threads *= 2) parts.push_back(std::to_string(threads));
    parts.push_back(std::to_string(topology().cores));
  }
  return parts;
}

struct Agenda::Pending {
  const TestedDevice* device;
  Job job;
  double stopped_after = 0;  // seconds, if its first part has run out of time before

  [[nodiscard]] double weight() const { return policy_for(*device, job.step).weight * weight_of(*device); }
  [[nodiscard]] std::string name() const {
    return fmt::format("{} {} {} {}", job.device, word(job.step), job.without, job.without.empty() ? "" : job.parts[0]);
  }
};

// A part that was cut short comes after the others, since it may hang, or take the machine down.
void Agenda::add_step(std::vector<Pending>& all, const TestedDevice& device, Step step) const {
  Pending pending{&device, {device.label, step}};
  std::vector<Outcome> cut_short;
  for (const std::string& part : parts_of(step, device)) {
    const std::optional<Outcome> earlier = journal_.find(pending.job.subject(part));
    if (!earlier) pending.job.parts.push_back(part);
    if (earlier && earlier->result == Result::unfinished) cut_short.push_back(*earlier);
  }
  std::ranges::stable_sort(cut_short, {}, &Outcome::seconds);
  if (!cut_short.empty() && (pending.job.parts.empty() || step != Step::operators)) {
    pending.stopped_after = cut_short[0].seconds;
  }
  for (const Outcome& outcome : cut_short) pending.job.parts.push_back(outcome.subject.part);
  if (!pending.job.parts.empty()) all.push_back(std::move(pending));
}

void Agenda::add_retries(std::vector<Pending>& all, const TestedDevice& device, Step step) const {
  const std::vector<Outcome> outcomes = journal_.outcomes();
  int failures = 0;
  for (const Outcome& outcome : outcomes) {
    const Subject& subject = outcome.subject;
    if (!outcome.ended()) continue;  // it may have taken the machine down
    if (outcome.result != Result::failed || subject != Subject{device.label, step, subject.part}) continue;
    if (++failures > (step == Step::operators ? kRetriedFailures : 1)) return;
    for (const std::string& without : retry_order(device, outcomes)) {
      const Job job{device.label, step, {subject.part}, without};
      const std::optional<Outcome> tried = journal_.find(job.subject(subject.part));
      if (tried && tried->result == Result::failed) continue;
      if (!tried || tried->result == Result::unfinished) {
        all.push_back({&device, job, tried ? tried->seconds : 0});
      }
      break;
    }
  }
}

// What may well use all its time, or take the machine down: a part that never ended, any step of a device that has not
// passed its first, and a software device's models.
bool Agenda::is_risky(const Pending& one) const {
  const std::optional<Outcome> first = journal_.find(one.job.subject(one.job.parts[0]));
  const std::optional<Outcome> limits = journal_.find({one.job.device, Step::limits});
  return (first && !first->ended()) || (limits && limits->result != Result::ok) ||
         is_software_model(*one.device, one.job.step);
}

// The most useful first: first tries, retries, and then what is risky.
std::vector<Agenda::Pending> Agenda::pending() const {
  std::vector<Pending> all;
  for (const bool retries : {false, true}) {
    for (const Policy& policy : kPolicies) {
      for (const TestedDevice& device : devices_) {
        const auto waits_for = [&](const Pending& one) {
          return one.device == &device && is_software_model(device, one.job.step) && policy.step > one.job.step;
        };
        if (!device.problem.empty() || std::ranges::any_of(all, waits_for)) continue;
        if (!retries) add_step(all, device, policy.step);
        if (retries && !device.features.empty() && policy.step <= Step::speed) add_retries(all, device, policy.step);
      }
    }
  }
  std::ranges::stable_partition(all, [&](const Pending& one) { return !is_risky(one); });
  return all;
}

bool Agenda::finished() const { return pending().empty(); }

std::optional<Assignment> Agenda::next(double seconds_left) {
  std::vector<Pending> all = pending();
  std::erase_if(all, [&](const Pending& one) {
    const double least = policy_for(*one.device, one.job.step).least;
    return seconds_left < (one.job.step > Step::operators ? least : least / 2);
  });
  if (all.empty()) return std::nullopt;
  const auto turns = [&](const Pending& one) { return turns_[one.name()]; };
  const Pending& chosen = *std::ranges::min_element(all, {}, turns);
  double weights = 0;
  for (const Pending& one : all) weights += turns(one) == turns(chosen) ? one.weight() : 0;
  ++turns_[chosen.name()];

  // A job aims at its part of the time, and may take twice that. One that loads a model gets longer, since a slow
  // machine would waste all its time if it were stopped.
  const Policy policy = policy_for(*chosen.device, chosen.job.step);
  const double aim = std::clamp(seconds_left * chosen.weight() / weights, policy.least, policy.most);
  const bool trusted = policy.step > Step::operators && !is_risky(chosen);
  const double grace = trusted ? std::min(4 * policy.least, seconds_left / 2) : 0;
  Assignment next{.job = chosen.job,
                  .limit = std::min(seconds_left, std::max({2 * aim, 2 * chosen.stopped_after, grace})),
                  .patience = policy.patience,
                  .workers = policy.step == Step::operators ? operator_workers(*chosen.device) : 1};
  next.job.seconds = std::min(aim, policy.step == Step::operators ? seconds_left : 0.75 * seconds_left);
  next.job.most_bytes = chosen.device->most_bytes;
  next.job.retry = chosen.stopped_after >= next.job.seconds;
  return next;
}

}  // namespace hone::doctor
