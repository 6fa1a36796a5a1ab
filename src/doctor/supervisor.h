#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "doctor/agenda.h"

namespace hone::doctor {

// Runs jobs in worker processes, and turns whatever becomes of one into an outcome.
struct Supervisor {
  std::vector<std::string> command;  // of a worker, which reads its Job from standard input
  std::filesystem::path folder;      // the run's
  // These are called from several threads. A part's first outcome says that it has begun, and holds if no other comes.
  std::function<void(const Outcome&)> record;
  std::function<bool()> interrupted;

  // After a part that fails, crashes or hangs, a new worker takes the rest.
  void run(const Assignment& assignment) const;
};

// Calls `task` for each number below `count`, all at once, and throws the first of their errors.
void at_once(size_t count, const std::function<void(size_t)>& task);

}  // namespace hone::doctor
