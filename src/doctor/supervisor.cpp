#include "doctor/supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <utility>

#include "base/files.h"
#include "base/process.h"
#include "base/worker.h"
#include "doctor/redact.h"
#include "graph/budget.h"

namespace hone::doctor {
namespace {

std::string describe_end(const ProcessResult& result) {
  if (result.end == ProcessResult::End::exited) return fmt::format("it ended with status {}", result.code);
  if (result.code < 0) return fmt::format("it crashed with exception {:#x}", static_cast<unsigned>(result.code));
  return fmt::format("it crashed with signal {}", result.code);
}

// What it wrote last, from the start of a line.
std::string last_output(const ProcessResult& result) {
  constexpr size_t kKept = 16 * kKiB;
  const std::string all = result.output + result.errors;
  return all.size() <= kKept ? all : all.substr(std::min(all.find('\n', all.size() - kKept), all.size()));
}

// One worker process. It does its job's parts in order, so the part in hand is the first that has no outcome.
class Watch {
 public:
  Watch(const Supervisor& supervisor, Job job, const Deadline& limit, double patience)
      : supervisor_(supervisor), job_(std::move(job)), limit_(limit), patience_(patience), part_(patience) {
    job_.folder = supervisor.folder.string();
    job_.outcomes = unique_name(supervisor.folder / "outcomes", "").string();
    job_.parent = process_id();
  }

  // Returns the parts that it did not reach.
  std::vector<std::string> run() {
    replace_file(job_.outcomes, "");
    begin_part();
    const ProcessResult result =
        run_process(supervisor_.command, to_text(job_), std::chrono::hours(24 * 365), [this] { return must_stop(); });
    collect();
    conclude(result);
    std::error_code ignored;
    std::filesystem::remove(job_.outcomes, ignored);
    return {job_.parts.begin() + static_cast<ptrdiff_t>(done_), job_.parts.end()};
  }

 private:
  [[nodiscard]] bool busy() const { return done_ < job_.parts.size(); }

  void record(Outcome outcome) const {
    for (std::string* text : {&outcome.detail, &outcome.output, &outcome.compiler_log}) *text = redact(*text);
    supervisor_.record(outcome);
  }

  void begin_part() {
    part_ = Deadline(patience_);
    record({Result::unfinished, "the run was killed, or the machine stopped, during it", Json::object(),
            job_.subject(job_.parts[done_])});
  }

  void end_part(Outcome outcome) {
    outcome.subject = job_.subject(job_.parts[done_++]);
    outcome.seconds = part_.spent();
    record(last_ = std::move(outcome));
  }

  // A line is an outcome, or an empty one for the start of the next part.
  void collect() {
    const File file(job_.outcomes);
    std::string fresh = file.read(collected_, file.size() - collected_);
    for (size_t end = 0; (end = fresh.find('\n')) != std::string::npos; fresh.erase(0, end + 1)) {
      collected_ += end + 1;
      if (!busy()) continue;
      begun_ = end == 0;
      begun_ ? begin_part() : end_part(Json::parse(fresh.substr(0, end)));
    }
  }

  bool must_stop() {
    if (!next_look_.passed()) return false;
    const bool slept = std::exchange(next_look_, Deadline(0.1)).spent() > 10;
    collect();
    const SystemMemory memory = system_memory();
    if (supervisor_.interrupted()) {
      stop_ = {Result::unfinished, "the run was interrupted"};
    } else if (slept) {
      stop_ = {Result::unfinished, "the run was suspended"};
    } else if (memory.available < system_reserve(memory) / 2) {
      stop_ = {Result::skipped, "the machine ran short of memory; close other programs"};
    } else if (part_.passed()) {
      stop_ = {Result::failed, fmt::format("it hung, and was stopped after {:.0f} s", part_.spent())};
    } else if (limit_.passed()) {
      stop_ = {Result::unfinished, fmt::format("its time ran out after {:.0f} s", part_.spent())};
    }
    return stop_.has_value();
  }

  void conclude(const ProcessResult& result) {
    if (!stop_ && supervisor_.interrupted()) stop_ = {Result::unfinished, "the run was interrupted"};
    Outcome end = stop_.value_or(Outcome{Result::failed, describe_end(result)});
    if (begun_) {
      end_part(std::move(end));
    } else if (end.result == Result::failed && !result.succeeded() && last_.result != Result::failed) {
      last_.result = Result::failed;
      last_.detail = fmt::format("{} after its work: {}", end.detail, last_.detail);
    }
    if (last_.result != Result::failed) return;
    last_.output = last_output(result);
    record(last_);
  }

  const Supervisor& supervisor_;
  Job job_;
  const Deadline& limit_;
  double patience_;
  Deadline part_;
  Deadline next_look_{0};
  size_t done_ = 0;       // parts
  bool begun_ = true;     // the next of them
  size_t collected_ = 0;  // bytes of the worker's file
  Outcome last_;
  std::optional<Outcome> stop_;
};

}  // namespace

void Supervisor::run(const Assignment& assignment) const {
  const Deadline aim(assignment.job.seconds);
  const Deadline limit(assignment.limit);
  const std::vector<std::string>& parts = assignment.job.parts;
  const size_t workers = std::min<size_t>(assignment.workers, parts.size());
  at_once(workers, [&](size_t worker) {
    Job job = assignment.job;
    job.parts.clear();
    for (size_t i = worker; i < parts.size(); i += workers) job.parts.push_back(parts[i]);
    do {
      job.seconds = aim.left();
      job.parts = Watch(*this, job, limit, assignment.patience).run();
    } while (!job.parts.empty() && !aim.passed() && !limit.passed() && !interrupted());
  });
}

void at_once(size_t count, const std::function<void(size_t)>& task) {
  std::vector<std::future<void>> tasks;
  tasks.reserve(count);
  for (size_t i = 0; i < count; ++i) tasks.push_back(std::async(std::launch::async, task, i));
  for (std::future<void>& one : tasks) one.get();
}

}  // namespace hone::doctor
