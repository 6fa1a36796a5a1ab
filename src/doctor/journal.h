#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "doctor/outcome.h"

namespace hone::doctor {

// The outcomes so far. They are on the disk at once, so that a run can go on even after a driver has taken the machine
// down. Safe from several threads.
class Journal {
 public:
  // What the outcomes hold for, such as "program" and "cuda", each with a digest or a name.
  using Conditions = std::map<std::string, std::string>;

  // Empties the folder if it was written under other conditions. One that is not known now, or was not then, is taken
  // to be the same.
  Journal(std::filesystem::path folder, Conditions conditions);

  // Takes the place of any earlier outcome of its subject. A part that begins twice and never ends has failed.
  void record(Outcome outcome);
  [[nodiscard]] std::optional<Outcome> find(const Subject& subject) const;
  [[nodiscard]] std::vector<Outcome> outcomes() const;
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void remember(Outcome outcome);

  std::filesystem::path folder_;
  mutable std::mutex mutex_;
  std::vector<Outcome> outcomes_;
};

// The outcomes in a text with one on each line. A line that was cut short or damaged is left out.
std::vector<Outcome> parse_outcomes(const std::string& lines);

}  // namespace hone::doctor
