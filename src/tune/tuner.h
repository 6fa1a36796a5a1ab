#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/files.h"
#include "tune/search.h"
#include "tune/testbed.h"

namespace hone {

struct KernelReport {
  std::string name;
  Workload workload{};
  int calls = 0;
  Settings settings;
  double default_seconds = 0;  // of one call
  double tuned_seconds = 0;
  double least_seconds = 0;  // at the machine's limits

  [[nodiscard]] nlohmann::ordered_json figures() const;
};

// Tunes a model's kernels. Every step is stored, so it may be killed at any time.
class Tuner {
 public:
  enum class Mode : uint8_t {
    search,
    exhaustive,    // time every candidate
    from_slowest,  // search again, from the slowest candidates that an exhaustive run found
  };
  using Progress = std::function<void(const std::string& kernel)>;

  // Throws if another process is tuning, since each would spoil the other's timings.
  explicit Tuner(const std::function<std::unique_ptr<Testbed>()>& make_testbed);

  // Returns whether nothing is left to try.
  bool run(Mode mode, std::chrono::duration<double> budget, const Progress& progress);

  [[nodiscard]] std::vector<KernelReport> report();
  [[nodiscard]] Testbed& testbed() const { return *testbed_; }

 private:
  struct Subject {
    KernelUse use;
    double fraction = 0;  // of a step's time, in the workload where that is largest
    double spent = 0;     // seconds
  };

  std::vector<Standing> referee(Subject& subject, Workload workload, std::span<const Settings> entrants);
  void estimate_fractions();

  FileLock lock_;
  std::unique_ptr<Testbed> testbed_;
  std::vector<Subject> subjects_;
};

}  // namespace hone
