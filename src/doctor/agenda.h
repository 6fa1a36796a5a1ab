#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "doctor/job.h"
#include "doctor/journal.h"

namespace hone::doctor {

// A device that is to be tested.
struct TestedDevice {
  std::string label;    // "cpu", "cuda:0"
  std::string problem;  // why none of its steps can run, if they cannot
  bool software = false;
  bool twin = false;  // a card that an earlier API drives too
  size_t free_bytes = SIZE_MAX;
  size_t most_bytes = SIZE_MAX;
  std::vector<std::string> features;  // that it uses and could do without
};

// The parts of a step on a device. None if the step is not for it.
std::vector<std::string> parts_of(Step step, const TestedDevice& device);

// A job, and what its workers are held to.
struct Assignment {
  Job job;
  double limit = 0;     // seconds after which it is stopped, and left unfinished
  double patience = 0;  // seconds after which one part has hung
  int workers = 1;      // among which the parts are dealt
};

// Decides what runs next, and for how long. It goes round the steps with the most useful first. Each gets a part of the
// time that is left, so what one does not use goes to the rest. Then it goes round those that are unfinished.
class Agenda {
 public:
  Agenda(std::vector<TestedDevice> devices, const Journal& journal) : devices_(std::move(devices)), journal_(journal) {}

  // Nothing if all is done, or none of what remains could be done in that time.
  std::optional<Assignment> next(double seconds_left);
  [[nodiscard]] bool finished() const;

 private:
  struct Pending;

  [[nodiscard]] std::vector<Pending> pending() const;
  [[nodiscard]] bool is_risky(const Pending& one) const;
  void add_step(std::vector<Pending>& all, const TestedDevice& device, Step step) const;
  void add_retries(std::vector<Pending>& all, const TestedDevice& device, Step step) const;

  std::vector<TestedDevice> devices_;
  const Journal& journal_;
  std::map<std::string, int> turns_;  // that each job has had in this run
};

}  // namespace hone::doctor
