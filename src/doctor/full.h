#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "doctor/report.h"

namespace hone::doctor {

struct FullOptions {
  std::string device = "auto";  // as in EngineOptions
  double seconds = 600;
  std::filesystem::path output = "hone-doctor.tar.gz";
  bool restart = false;             // forget an unfinished run
  std::vector<std::string> worker;  // the command of a process that calls `work`
  std::function<void(const std::string& line)> progress;
};

struct FullResult {
  Report report;
  bool interrupted = false;
};

// Tests each device for as long as there is time, going on from an unfinished run if there was one, and writes the
// archive. Throws before the work if that cannot be written.
FullResult run_full(const FullOptions& options);

}  // namespace hone::doctor
