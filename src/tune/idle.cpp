#include "tune/idle.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/system.h"
#include "hone/error.h"

namespace hone {
namespace {

void tune_when_idle(const std::stop_token& stop, const std::vector<std::string>& command,
                    const IdleTuning::Conditions& conditions) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  for (std::unique_lock lock(mutex);;) {
    const uint64_t seen = conditions.activity();
    const auto wanted = [&] { return stop.stop_requested() || conditions.activity() != seen; };
    conditions.machine_is_idle();
    stopped.wait_for(lock, stop, conditions.quiet, [] { return false; });
    if (stop.stop_requested()) return;
    if (wanted() || !conditions.machine_is_idle()) continue;
    try {
      const ProcessResult result = run_process(command, "", std::chrono::minutes(10), wanted);
      if (result.end == ProcessResult::End::exited && result.code != IdleTuning::kUnfinished) return;
    } catch (const Error&) {
      return;  // the program is gone, and the server needs no tuning to go on
    }
  }
}

}  // namespace

IdleTuning::IdleTuning(std::vector<std::string> command, Conditions conditions)
    : thread_(tune_when_idle, std::move(command), std::move(conditions)) {}

std::function<bool()> IdleTuning::spare_machine() {
  return [busy = 0.0, since = std::chrono::steady_clock::now()]() mutable {
    constexpr double kMostBusyCores = 0.1;
    const double busy_before = std::exchange(busy, busy_seconds());
    const auto before = std::exchange(since, std::chrono::steady_clock::now());
    const double cores = (busy - busy_before) / std::chrono::duration<double>(since - before).count();
    return cores < kMostBusyCores && !on_battery() && system_memory().available > 2 * kGiB;
  };
}

}  // namespace hone
