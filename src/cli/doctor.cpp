#include <iostream>
#include <iterator>

#include "base/folders.h"
#include "cli/verb.h"
#include "doctor/checkup.h"
#include "doctor/full.h"
#include "doctor/worker.h"
#include "text/characters.h"

namespace hone {
namespace {

const char* name_of(doctor::Finding::Result result) {
  using enum doctor::Finding::Result;
  return result == ok ? "ok" : result == absent ? "absent" : "failed";
}

class Doctor final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.value("--device", "DEVICES",
                    "Test only these: cpu, cuda, vulkan or metal, or particular ones, such as cuda:0",
                    [this](const std::string& text) {
                      parse_devices(text);
                      options_.device = text;
                    });
    arguments.flag("--full", full_, "Test every operator, measure speed and tune, and write an archive of the results");
    arguments
        .number("--time-limit", seconds_, "With --full: seconds to stop after (default 600); a later run goes on", 5,
                86400)
        .placeholder = "SECONDS";
    arguments.text("--output", "FILE", output_, "With --full: the archive to write (default hone-doctor.tar.gz)");
    arguments.flag("--restart", options_.restart, "With --full: start afresh, even if the last run is unfinished");
    arguments.flag("--worker", worker_, "Do one step of --full, which runs this itself");
    arguments.json(json_);
  }

  int run() override {
    if (worker_) {
      doctor::work({std::istreambuf_iterator(std::cin), {}});
      return 0;
    }
    if (!full_ && (seconds_ || !output_.empty() || options_.restart)) {
      fail("--time-limit, --output and --restart are for the full test; add --full");
    }
    return full_ ? run_full() : run_quick();
  }

 private:
  int run_full() {
    constexpr int kInterrupted = 130;  // as a shell has it
    if (seconds_) options_.seconds = *seconds_;
    if (!output_.empty()) options_.output = output_;
    options_.worker = {executable_path().string(), "doctor", "--worker"};
    options_.progress = [](const std::string& line) { fmt::println(stderr, "{}", printable(line)); };
    fmt::println(stderr, "Testing for up to {} s. The timings are best if nothing else runs meanwhile.",
                 options_.seconds);

    const auto [report, interrupted] = doctor::run_full(options_);
    fmt::print("{}", json_ ? doctor::to_text(report.json(), 2) : "\n" + printable(report.summary(false)));
    std::fflush(stdout);
    fmt::println(stderr, "\nThe report is in {}. It names no user, machine or folder.",
                 printable(options_.output.string()));
    return report.failed() ? 1 : interrupted ? kInterrupted : 0;
  }

  [[nodiscard]] int run_quick() const {
    doctor::Json report = doctor::describe_machine();
    if (!json_) fmt::println("{}", doctor::heading(report));

    bool healthy = true;
    doctor::check_up(parse_devices(options_.device), [&](const doctor::Finding& finding) {
      healthy = healthy && finding.result != doctor::Finding::Result::failed;
      report["checks"].push_back(
          {{"name", finding.subject}, {"result", name_of(finding.result)}, {"detail", finding.detail}});
      if (json_) return;
      fmt::println("{:7} {:9} {}", name_of(finding.result), finding.subject, printable(finding.detail));
      std::fflush(stdout);  // so that a crash in a driver leaves what came before it
    });
    report["ok"] = healthy;
    if (json_) fmt::print("{}", doctor::to_text(report, 2));
    return healthy ? 0 : 1;
  }

  doctor::FullOptions options_;
  std::optional<int> seconds_;
  std::string output_;
  bool full_ = false;
  bool worker_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_doctor() { return std::make_unique<Doctor>(); }

}  // namespace hone
