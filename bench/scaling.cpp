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
constexpr const char* kSum = "(in all)";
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
  std::string label;
  double work = 0;      // seconds on one thread
  double replayed = 0;  // on all
};

// Runs a pool's jobs on the caller's thread while it lasts, and times their tasks.
class Recording {
 public:
  explicit Recording(int threads) : pool_(shared_pool(threads)) {
    pool_.record([this](std::string_view label, int count, const std::function<void(int)>& task) {
      recorded_ += seconds_of([&] {
        Job& job = jobs_.emplace_back(std::string(label), std::vector<double>(count));
        for (int i = 0; i < count; ++i) job.tasks[i] = seconds_of([&] { task(i); });
      });
    });
  }
  ~Recording() { pool_.record(nullptr); }

  // Of each job in work that took `seconds` in all, and then of what lay between them.
  [[nodiscard]] std::vector<Time> times(double seconds) const {
    std::vector<Time> times;
    times.reserve(jobs_.size() + 1);
    for (const auto& [label, tasks] : jobs_)
      times.push_back({label, std::reduce(tasks.begin(), tasks.end()), replay(tasks, pool_.threads())});
    times.push_back({"between the launches", seconds - recorded_, seconds - recorded_});
    return times;
  }

  // The fraction of that work that lay between the jobs, or in jobs of one task.
  [[nodiscard]] double serial_fraction(double seconds) const {
    double serial = seconds - recorded_;
    double shared = 0;
    for (const auto& [label, tasks] : jobs_)
      (tasks.size() == 1 ? serial : shared) += std::reduce(tasks.begin(), tasks.end());
    return serial / (serial + shared);
  }

 private:
  struct Job {
    std::string label;
    std::vector<double> tasks;  // seconds
  };

  ThreadPool& pool_;
  std::deque<Job> jobs_;
  double recorded_ = 0;  // seconds in the jobs, and in timing them
};

// Prefill or decode, as the model is loaded for some number of threads. Each job counts with its median round.
class Subject {
 public:
  Subject(Runner& runner, int threads, int depth, int prompt, bool prefill)
      : threads_(threads), prompt_(prefill ? prompt : 0), stopwatch_(runner, depth, std::max(prompt, kDecodeSteps)) {}

  double run() { return prompt_ > 0 ? stopwatch_.prefill(prompt_) : stopwatch_.decode(kDecodeSteps) / kDecodeSteps; }

  void record() {
    for (int step = 0; step < (prompt_ > 0 ? 1 : kDecodeSteps); ++step) {
      const Recording recording(threads_);
      const std::vector<Time> times = recording.times(prompt_ > 0 ? stopwatch_.prefill(prompt_) : stopwatch_.decode(1));
      rounds_.resize(times.size());
      for (size_t job = 0; job < times.size(); ++job) rounds_[job].push_back(times[job]);
    }
  }

  // By label, and under kSum.
  [[nodiscard]] std::map<std::string, Time> profile() const {
    std::map<std::string, Time> sums;
    for (const std::vector<Time>& job : rounds_) {
      const auto typical = [&](double Time::* field) {
        std::vector<double> values;
        std::ranges::transform(job, std::back_inserter(values), field);
        return median(values);
      };
      for (const std::string& label : {job[0].label, std::string(kSum)}) {
        sums[label].work += typical(&Time::work);
        sums[label].replayed += typical(&Time::replayed);
      }
    }
    return sums;
  }

 private:
  int threads_;
  int prompt_;  // 0 for decode
  Stopwatch stopwatch_;
  std::vector<std::vector<Time>> rounds_;  // [job][round]
};

std::unique_ptr<Runner> load(const Graph& graph, int threads) {
  return cpu::load_runner(graph, {.threads = threads, .tuning = Tuning::off});
}

void print_profile(const Graph& graph, int threads, int depth, int prompt) {
  const auto runner = load(graph, threads);
  for (const bool prefill : {true, false}) {
    Subject subject(*runner, threads, depth, prompt, prefill);
    for (int round = 0; round < kRounds; ++round) subject.record();
    fmt::println("{}: ms on one thread, and replayed", prefill ? "prefill" : "decode");
    for (const auto& [label, time] : subject.profile())
      fmt::println("{:10.3f} {:9.3f}  {}", 1e3 * time.work, 1e3 * time.replayed, label);
  }
}

// Efficiency is against the tasks as they are cut for one thread, so that finer tasks pay for their own cost.
void print_efficiency(const Graph& graph, int depth, int prompt) {
  const auto alone = load(graph, 1);
  for (const int threads : {2, 8, 16, 32, 64}) {
    const auto runner = load(graph, threads);
    for (const bool prefill : {true, false}) {
      Subject one(*alone, 1, depth, prompt, prefill);
      Subject many(*runner, threads, depth, prompt, prefill);
      std::vector<double> real;
      for (int round = 0; round < kRounds; ++round) {
        one.record();
        many.record();
        if (threads <= topology().cores) real.push_back(one.run() / threads / many.run());
      }
      const double predicted = one.profile()[kSum].work / threads / many.profile()[kSum].replayed;
      fmt::println("{:7} on {:2} threads: efficiency {:3.0f}% predicted{}", prefill ? "prefill" : "decode", threads,
                   100 * predicted, real.empty() ? "" : fmt::format(", {:3.0f}% measured", 100 * median(real)));
    }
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
    fraction = recording.serial_fraction(seconds);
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
    print_profile(graph, std::stoi(argv[3]), depth, prompt);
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
