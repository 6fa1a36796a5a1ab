#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace hone {

struct Installation {
  enum class Stage { queued, downloading, tuning, done, failed };

  std::string name;  // as it was asked for
  Stage stage = Stage::queued;
  uint64_t done = 0;  // downloading: bytes of all its files. Tuning: seconds, against the search's budget
  uint64_t total = 0;
  std::string model;   // its LocalModel's name, once it is here; it can answer from then on
  std::string kernel;  // tuning: the one that is being searched; empty before the search and after it
  std::string error;   // failed: one line. Done: why tuning did not finish, if it began
  bool tuned = false;
};

// Downloads and tunes models in the background, one at a time. Safe from several threads.
class Installer {
 public:
  struct Options {
    std::function<std::vector<std::string>(const std::string& model)> tune_options;  // for `hone tune`
    std::function<bool()> tunes_downloads;
    std::chrono::seconds budget{60};
    std::function<bool()> wanted;  // whether a request needs the machine, which ends a search early
    std::function<void(const std::string& model, const std::string& report)> tuned;  // what `hone tune --json` printed
    std::function<void()> changed;  // a stage has begun or ended. It must not call the installer
  };

  // Resumes the downloads that an earlier one left running or queued.
  explicit Installer(Options options);
  ~Installer();

  // Each replaces an ended installation of the same name, and leaves a running one alone.
  // Throws InvalidRequest unless `name` is a catalogue name or org/repo[:quant]: never a path.
  void install(const std::string& name);
  void tune(const std::string& name, const std::filesystem::path& path);

  // Forgets one, and stops it if it has not ended. What it has downloaded stays.
  void cancel(const std::string& name);
  [[nodiscard]] std::vector<Installation> list() const;  // oldest first

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
