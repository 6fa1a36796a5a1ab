#pragma once

#include <map>
#include <string>

#include "doctor/journal.h"
#include "doctor/roster.h"

namespace hone::doctor {

// The system, its CPU and its memory.
Json describe_machine();
// The same, in three lines.
std::string heading(const Json& machine);

// The outcomes so far, with a row too for each part that has none.
class Report {
 public:
  Report(const Roster& roster, const Journal& journal, bool finished);

  [[nodiscard]] bool failed() const;
  [[nodiscard]] Json json() const;
  // For people. `kernels` adds the tables of their times.
  [[nodiscard]] std::string summary(bool kernels) const;
  // Those two, and the evidence of each failure, by their names in the archive.
  [[nodiscard]] std::map<std::string, std::string> files() const;

 private:
  [[nodiscard]] std::string verdict() const;

  Json machine_ = describe_machine();
  Json gpus_;
  std::vector<Outcome> rows_;  // by device, step and part; a failure's retries follow it
  std::filesystem::path folder_;
  bool finished_;
};

// One line.
std::string describe(const Outcome& outcome);

}  // namespace hone::doctor
