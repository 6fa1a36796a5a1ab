// scaling MODEL [DEPTH [THREADS [PROMPT]]]
//
// Predicts how a step scales to more cores than this machine has. A step is cut into tasks as it would be for that many
// threads, each task is timed on one, and the times are replayed through the thread pool's rules. That covers the
// tasks' number and spread, and the serial work between them. It leaves out memory bandwidth.
//
// With THREADS, it prints where the steps' time goes on that many threads instead.
#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <queue>

#include "backend/cpu/load.h"
#include "base/fail.h"
#include "base/thread_pool.h"
#include "format/model_files.h"
#include "hone/engine.h"
#include "models/model.h"
#include "tune/race.h"
#include "tune/stopwatch.h"

namespace hone {
namespace {

constexpr int kRounds = 9;
constexpr int kDecodeSteps = 16;
// Assumed: to wake the threads for a job and to see the last of them finish, and to take another thread's task.
constexpr double kJobSeconds = 1.5e-6;
constexpr double kStealSeconds = 0.2e-6;

// When the last task ends. Each thread takes its own run from the near end, and then others' from the far end.
double replay(const std::vector<double>& tasks, int threads) {
  if (tasks.size() == 1 || threads == 1) return std::reduce(tasks.begin(), tasks.end());
  std::vector<std::deque<double>> lanes(threads);
  using Idle = std::pair<double, int>;  // since when, and which
  std::priority_queue<Idle, std::vector<Idle>, std::greater<>> idle;
  for (int thread = 0; thread < threads; ++thread) {
    const auto first = [&](int of) { return tasks.begin() + std::ssize(tasks) * of / threads; };
    lanes[thread].assign(first(thread), first(thread + 1));
    idle.emplace(kJobSeconds + (lanes[thread].empty() ? kStealSeconds : 0), thread);
  }
  double end = 0;
  for (size_t left = tasks.size(); left > 0; --left) {
    auto [now, thread] = idle.top();
    idle.pop();
    int lane = thread;
    while (lanes[lane].empty()) lane = (lane + 1) % threads;
    now += lane == thread ? lanes[lane].front() : lanes[lane].back() + kStealSeconds;
    lane == thread ? lanes[lane].pop_front() : lanes[lane].pop_back();
    end = std::max(end, now);
    idle.emplace(now, thread);
  }
  return end;
}

struct Time {
  double work = 0;      // seconds on one thread
  double replayed = 0;  // on all
};

// Runs a pool's jobs on the caller's thread while it lasts, and times their tasks.
class Recording {
 public:
  explicit Recording(int threads) : pool_(shared_pool(threads)) {
    pool_.record([this](std::string_view label, int count, const std::function<void(int)>& task) {
      Job& job = jobs_.emplace_back(std::string(label), std::vector<double>(count));
      for (int i = 0; i < count; ++i) job.tasks[i] = seconds_of([&] { task(i); });
    });
  }
  ~Recording() { pool_.record(nullptr); }

  // By label, of work that took `seconds` in all. What was not shared between threads is under "serial".
  [[nodiscard]] std::map<std::string, Time> profile(double seconds) const {
    std::map<std::string, Time> times;
    for (const auto& [label, tasks] : jobs_) {
      if (tasks.size() == 1 && pool_.threads() > 1) continue;
      const double work = std::reduce(tasks.begin(), tasks.end());
      times[label].work += work;
      times[label].replayed += replay(tasks, pool_.threads());
      seconds -= work;
    }
    times["serial"] = {seconds, seconds};
    return times;
  }

 private:
  struct Job {
    std::string label;
    std::vector<double> tasks;  // seconds
  };

  ThreadPool& pool_;
  std::deque<Job> jobs_;
};

// The model, as it is loaded for some number of threads.
class Subject {
 public:
  Subject(const Graph& graph, int threads, int depth, int prompt)
      : threads_(threads),
        prompt_(prompt),
        runner_(cpu::load_runner(graph, {.threads = threads, .tuning = Tuning::off})),
        stopwatch_(*runner_, depth, prompt) {
    run(/*prefill=*/true);
  }

  double run(bool prefill) { return prefill ? stopwatch_.prefill(prompt_) : stopwatch_.decode(kDecodeSteps); }

  std::map<std::string, Time> profile(bool prefill) {
    const Recording recording(threads_);
    return recording.profile(run(prefill));
  }

  Time total(bool prefill) {
    Time total;
    for (const auto& [label, time] : profile(prefill)) total = {total.work + time.work, total.replayed + time.replayed};
    return total;
  }

 private:
  int threads_;
  int prompt_;
  std::unique_ptr<Runner> runner_;
  Stopwatch stopwatch_;
};

void print_profile(Subject& subject, bool prefill) {
  std::map<std::string, std::array<std::vector<double>, 2>> rounds;
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& [label, time] : subject.profile(prefill)) {
      rounds[label][0].push_back(time.work);
      rounds[label][1].push_back(time.replayed);
    }
  }
  const double unit = 1e3 / (prefill ? 1 : kDecodeSteps);
  fmt::println("{}: ms on one thread, and replayed", prefill ? "prefill" : "decode");
  Time total;
  for (const auto& [label, times] : rounds) {
    fmt::println("{:10.3f} {:9.3f}  {}", unit * median(times[0]), unit * median(times[1]), label);
    total = {total.work + median(times[0]), total.replayed + median(times[1])};
  }
  fmt::println("{:10.3f} {:9.3f}  in all", unit * total.work, unit * total.replayed);
}

// Efficiency is against the tasks as they are cut for one thread, so that finer tasks pay for their own cost.
void print_efficiency(const Graph& graph, int depth, int prompt) {
  Subject one(graph, 1, depth, prompt);
  fmt::println("{:8}{:>20}{:>20}", "threads", "prefill efficiency", "decode efficiency");
  for (const int threads : {2, 8, 16, 32, 64}) {
    Subject many(graph, threads, depth, prompt);
    const auto print = [&](const std::string& name, const std::function<double(bool)>& seconds) {
      fmt::print("{:8}", name);
      for (const bool prefill : {true, false}) {
        std::vector<double> ratios(kRounds);
        for (double& ratio : ratios) ratio = one.total(prefill).work / threads / seconds(prefill);
        fmt::print("{:19.0f}%", 100 * median(ratios));
      }
      fmt::println("");
    };
    print(std::to_string(threads), [&](bool prefill) { return many.total(prefill).replayed; });
    if (threads == 2) print("2, real", [&](bool prefill) { return many.run(prefill); });
  }
}

// Of whole requests: scheduling, sampling and the cache's snapshots too.
void print_serial_part(const std::string& model, int requests, int prompt_tokens, int reply_tokens) {
  constexpr int kThreads = 16;
  Engine engine(model, {.threads = kThreads, .tuning = Tuning::off, .disk_cache = 0, .device = "cpu"});
  std::mt19937 random;
  std::vector<double> fractions(3);
  for (double& fraction : fractions) {
    const Recording recording(kThreads);
    const double seconds = seconds_of([&] {
      std::vector<Reply> replies;
      while (std::ssize(replies) < requests) {
        std::vector<Token> prompt(prompt_tokens);
        for (Token& token : prompt) token = static_cast<Token>(random() % engine.info().vocabulary);
        replies.push_back(engine.generate({.prompt = prompt,
                                           .sampling = {.temperature = 1, .top_k = 20, .top_p = 0.95F},
                                           .max_tokens = reply_tokens,
                                           .ignore_eos = true}));
      }
      for (Reply& reply : replies) {
        while (reply.next()) continue;
      }
    });
    fraction = recording.profile(seconds).at("serial").work / seconds;
  }
  fmt::println("serial: {:4.1f}% with {:2} requests that read {} tokens and write {}", 100 * median(fractions),
               requests, prompt_tokens, reply_tokens);
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) try {
  using namespace hone;
  if (argc < 2 || argc > 5) fail("usage: scaling MODEL [DEPTH [THREADS [PROMPT]]]");
  const Graph graph = build_model(open_model_files(argv[1]), {}).graph;
  const int depth = argc > 2 ? std::stoi(argv[2]) : 0;
  const int prompt = argc > 4 ? std::stoi(argv[4]) : 512;
  if (argc > 3) {
    Subject subject(graph, std::stoi(argv[3]), depth, prompt);
    for (const bool prefill : {true, false}) print_profile(subject, prefill);
    return 0;
  }
  print_efficiency(graph, depth, prompt);
  if (depth > 0) return 0;
  for (const int requests : {1, 32}) {
    print_serial_part(argv[1], requests, 16, 128);
    print_serial_part(argv[1], requests, prompt, 2);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
