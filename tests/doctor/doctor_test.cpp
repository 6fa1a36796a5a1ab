#include <gmock/gmock.h>

#include <cmath>

#include "base/files.h"
#include "base/folders.h"
#include "base/system.h"
#include "doctor/redact.h"
#include "doctor/report.h"
#include "doctor/steps/agreement.h"
#include "hone/error.h"
#include "scratch_folder.h"

namespace hone::doctor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(Redact, LeavesOnlyAFilesName) {
  const std::pair<std::string, std::string> cases[] = {
      {"cannot open /opt/Ada Lovelace/cuda/libnvrtc.so.12: no", "cannot open <folder>/libnvrtc.so.12: no"},
      {R"(C:\Users\Ada L\AppData\k.cu(12): error)", "<folder>/k.cu(12): error"},
      {R"(in "\\server\ada\x.dll")", R"(in "<folder>/x.dll")"},
      {"cannot make /srv/ada: it is full", "cannot make <folder>/: it is full"},
      {"-I/srv/ada/include and", "<folder>/ and"},
      {"../ada/lib/a.so\n~/ada/b.so", "<folder>/a.so\n<folder>/b.so"},
      {(home_folder() / "secret plans" / "a.txt").string(), "<folder>/a.txt"},
      {(cache_folder() / "kernels").string(), (std::filesystem::path("<cache>") / "kernels").string()},
      {"GPU-1234abcd-12ab-12ab-12AB-1234567890ab 0123456789abcdef0123456789abcdef", "GPU-<uuid> <uuid>"},
      {"on " + host_name(), "on <machine>"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(redact(text), expected);
}

TEST(Redact, SparesCodeAndFigures) {
  const std::string text =
      "12 GB/s and 3 GMAC/s\nkernel.cu(3): x = a / b / c; // one /* two */ (n + 1)/2/k[i]/4 y /= 2/z";
  EXPECT_EQ(redact(text), text);
}

TEST(Agreement, EndsAtEitherLimit) {
  const auto distance = [](const std::vector<float>& base, const std::vector<float>& subject) {
    return distance_from(Logits(512, base), Logits(512, subject));
  };
  EXPECT_NEAR(distance({0, 0}, {1, 0}).divergence, std::log(std::cosh(0.5)), 1e-6);
  EXPECT_TRUE(distance({0, 0}, {0.5F, 0}).agrees);        // 0.0309 nats
  EXPECT_FALSE(distance({0, 0}, {0.52F, 0}).agrees);      // 0.0334
  EXPECT_FALSE(distance({0.01F, 0}, {0, 0.01F}).agrees);  // near, but with another top token
  EXPECT_THROW(distance({0, 0}, {NAN, 0}), Error);
}

TEST(Journal, GoesOnUnlessAConditionDiffers) {
  const ScratchFolder folder;
  const Subject subject{"cuda:0", Step::limits};
  const auto remembers = [&](const Journal::Conditions& now) {
    return Journal(folder / "run", now).find(subject).has_value();
  };
  {
    Journal journal(folder / "run", {{"program", "a"}, {"cuda", "1"}});
    journal.record({.result = Result::unfinished, .subject = subject});
    AppendFile(folder / "run/journal.jsonl").append(R"({"result": "a line that a power cut)");
  }
  Journal(folder / "run", {{"program", "a"}}).record({.detail = "\xff", .subject = subject, .seconds = 1});
  EXPECT_EQ(Journal(folder / "run", {{"program", "a"}}).find(subject)->result, Result::ok);
  EXPECT_TRUE(remembers({{"program", "a"}, {"cuda", "1"}, {"vulkan", "2"}}));
  EXPECT_FALSE(remembers({{"program", "a"}, {"cuda", "another driver"}}));
  EXPECT_FALSE(remembers({{"program", "a"}, {"cuda", "1"}}));
}

class Supervised : public testing::Test {
 protected:
  std::vector<std::string> run(const std::vector<std::string>& parts, double limit, double patience, int workers = 1) {
    const Supervisor supervisor{{(executable_path().parent_path() / program_file("doctor_probe")).string(), "worker"},
                                journal_.folder(),
                                [&](const Outcome& outcome) { journal_.record(outcome); },
                                [] { return false; }};
    supervisor.run(
        {{.device = "gpu", .step = Step::operators, .parts = parts, .seconds = limit}, limit, patience, workers});
    std::vector<std::string> results;
    for (const std::string& part : parts) {
      const auto outcome = journal_.find({"gpu", Step::operators, part});
      results.push_back(outcome ? word(outcome->result) : "none");
    }
    return results;
  }
  Outcome of(const std::string& part) { return journal_.find({"gpu", Step::operators, part}).value(); }

 private:
  ScratchFolder folder_;
  Journal journal_{folder_ / "run", {}};
};

TEST_F(Supervised, ACrashIsARowAndTheRestGoOn) {
  for (const int workers : {1, 3}) {
    EXPECT_THAT(run({"a", "crash", "fail", "b", "crash afterwards", "c"}, 60, 60, workers),
                ElementsAre("ok", "failed", "failed", "ok", "failed", "ok"));
  }
  EXPECT_THAT(of("crash").output, HasSubstr("in crash, at <folder>/driver.so"));
  EXPECT_THAT(of("crash afterwards").detail, HasSubstr("after its work: done"));
}

TEST_F(Supervised, SoIsAHang) {
  EXPECT_THAT(run({"hang", "a"}, 60, 2), ElementsAre("failed", "ok"));
  EXPECT_THAT(of("hang").detail, HasSubstr("it hung"));
}

TEST_F(Supervised, WhatRunsOutOfTimeHasNotFailed) {
  EXPECT_THAT(run({"hang", "a"}, 0.2, 60), ElementsAre("unfinished", "none"));
}

// Follows an agenda on a made-up clock. `play` gives a part's result and the seconds that it would take.
class Simulation {
 public:
  using Play = std::function<std::pair<Result, double>(const Subject&)>;

  std::vector<Subject> run(const std::vector<TestedDevice>& devices, double seconds, const Play& play) {
    Agenda agenda(devices, journal);
    std::vector<Subject> begun;
    while (const std::optional<Assignment> next = agenda.next(seconds)) {
      double spent = 0;
      for (const std::string& part : next->job.parts) {
        if (next->job.step == Step::operators && spent >= next->job.seconds) break;
        const Subject& subject = begun.emplace_back(next->job.subject(part));
        auto [result, needed] = play(subject);
        if (spent + needed > next->limit) std::tie(result, needed) = std::pair(Result::unfinished, next->limit - spent);
        journal.record({.result = result, .subject = subject, .seconds = needed});
        spent += needed;
        if (result == Result::unfinished) break;
      }
      seconds -= spent;
      EXPECT_GE(seconds, -1e-9);
    }
    finished = agenda.finished();
    return begun;
  }

  ScratchFolder folder;
  Journal journal{folder / "run", {}};
  bool finished = false;
};

TEST(Agenda, ADeviceThatHangsOrCrawlsStarvesNoOther) {
  for (const bool software : {false, true}) {
    Simulation simulation;
    simulation.run({{.label = "vulkan:0", .software = software}, {.label = "cpu"}}, 120, [](const Subject& subject) {
      return std::pair(Result::ok, subject.device != "cpu" ? 1e9 : subject.step == Step::operators ? 10 : 1);
    });
    EXPECT_FALSE(simulation.finished);
    for (const Step step : {Step::limits, Step::operators, Step::agreement, Step::speed, Step::tuning, Step::threads}) {
      const auto outcome = simulation.journal.find({"cpu", step, parts_of(step, {"cpu"})[0]});
      EXPECT_TRUE(outcome && outcome->result == Result::ok) << word(step) << software;
    }
  }
}

TEST(Agenda, GoesInOrderOfWorthAndRepeatsNothing) {
  Simulation simulation;
  const std::vector<TestedDevice> devices{{.label = "cuda:0"}, {.label = "cpu"}};
  const auto play = [](const Subject& subject) {
    return std::pair(Result::ok, subject.step == Step::speed ? 50 : 0.1);
  };
  std::vector<Subject> begun = simulation.run(devices, 100, play);
  EXPECT_EQ(begun[0], (Subject{"cuda:0", Step::limits}));
  EXPECT_EQ(begun[1], (Subject{"cpu", Step::limits}));
  EXPECT_EQ(begun[2].step, Step::operators);
  EXPECT_FALSE(simulation.finished);

  const std::vector<Outcome> before = simulation.journal.outcomes();
  begun = simulation.run(devices, 1000, play);
  EXPECT_TRUE(simulation.finished);
  for (const Outcome& outcome : before) {
    EXPECT_EQ(std::ranges::count(begun, outcome.subject) > 0, outcome.result == Result::unfinished);
  }
}

TEST(Agenda, APartThatTakesTheMachineDownComesLastAndOnlyOnceMore) {
  Simulation simulation;
  const std::vector<TestedDevice> devices{{.label = "cuda:0", .features = {"overlap"}}};
  const Outcome begun{.result = Result::unfinished, .subject = {"cuda:0", Step::agreement}};
  simulation.journal.record(begun);
  Agenda agenda(devices, simulation.journal);
  for (const Step step : {Step::limits, Step::operators, Step::speed, Step::kernels, Step::tuning, Step::agreement}) {
    EXPECT_EQ(agenda.next(600).value().job.step, step);
  }

  simulation.journal.record(begun);
  EXPECT_EQ(simulation.journal.find(begun.subject)->result, Result::failed);
  const auto later = simulation.run(devices, 600, [](const Subject&) { return std::pair(Result::ok, 0.1); });
  EXPECT_EQ(std::ranges::count(later, Step::agreement, &Subject::step), 0);
}

TEST(Agenda, FindsTheFeatureAtFault) {
  Simulation simulation;
  const Roster roster{.devices = {{.label = "cuda:0", .features = {"overlap", "recordings", "halves"}}}};
  const auto begun = simulation.run(roster.devices, 1000, [](const Subject& subject) {
    const bool fails = subject.step == Step::agreement || subject.step == Step::speed;
    return std::pair(fails && subject.without != "recordings" ? Result::failed : Result::ok, 0.1);
  });
  std::vector<std::string> retries;
  for (const Subject& subject : begun) {
    if (!subject.without.empty()) retries.push_back(subject.without);
  }
  EXPECT_EQ(retries.back(), "recordings");
  EXPECT_THAT(retries, Not(testing::Contains("halves")));
  const Report report(roster, simulation.journal, simulation.finished);
  EXPECT_TRUE(report.failed());
  EXPECT_THAT(report.summary(true), HasSubstr("On cuda:0, agreement passed without recordings."));
}

}  // namespace
}  // namespace hone::doctor
