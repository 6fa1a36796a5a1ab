#include "library/installer.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/files.h"
#include "base/folders.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/process.h"
#include "base/temporary_folder.h"
#include "hone/error.h"
#include "library/facts.h"
#include "library/local_models.h"
#include "library/resolve.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Stage = Installation::Stage;
using Clock = std::chrono::steady_clock;

constexpr size_t kMaxListed = 64;
constexpr std::chrono::minutes kComparisonLimit{15};  // after its search, `hone tune` loads the model and times it

struct Cancelled {};

fs::path tickets_folder() { return data_folder() / "download-queue"; }

// Holds the name of a download for as long as that is queued or running.
fs::path ticket(const std::string& name) { return tickets_folder() / digest(name).hex(); }

// From what another Hone wrote as it ended.
std::string cause_in(std::string_view errors) {
  constexpr std::string_view kPrefix = "hone: ";
  const size_t at = errors.rfind(kPrefix);
  errors = at == std::string_view::npos ? "see why with 'hone tune'" : errors.substr(at + kPrefix.size());
  return std::string(errors.substr(0, errors.find('\n')));
}

}  // namespace

class Installer::Impl {
 public:
  struct Task : Installation {
    fs::path path;  // empty if it is to be downloaded
    bool cancelled = false;

    [[nodiscard]] bool ended() const { return stage >= Stage::done; }
  };

  explicit Impl(Options options)
      : options_(std::move(options)), worker_([this](const std::stop_token& stop) { work(stop); }) {}

  void add(Task task) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(tasks_, [&](const auto& old) { return old->ended() && (old->name == task.name || is_full()); });
    if (find(task.name) != tasks_.end()) return;
    if (is_full()) throw QueueFull(fmt::format("{} models are waiting already; try again later", kMaxListed));
    if (task.path.empty()) replace_file(ticket(task.name), task.name);
    tasks_.push_back(std::make_shared<Task>(std::move(task)));
    added_.notify_one();
  }

  void cancel(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto task = find(name);
    if (task == tasks_.end()) return;
    (*task)->cancelled = true;
    remove_ticket(**task);
    tasks_.erase(task);
  }

  std::vector<Installation> list() const {
    const std::scoped_lock lock(mutex_);
    std::vector<Installation> all;
    all.reserve(tasks_.size());
    for (const auto& task : tasks_) all.push_back(*task);
    return all;
  }

 private:
  using Tasks = std::vector<std::shared_ptr<Task>>;  // the worker holds on to one that is cancelled while it runs

  [[nodiscard]] bool is_full() const { return tasks_.size() >= kMaxListed; }
  Tasks::iterator find(const std::string& name) { return std::ranges::find(tasks_, name, &Task::name); }

  static void remove_ticket(const Task& task) {
    std::error_code ignored;
    if (task.path.empty()) fs::remove(ticket(task.name), ignored);
  }

  void work(const std::stop_token& stop) {
    const auto next = [this] { return std::ranges::find(tasks_, Stage::queued, &Task::stage); };
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [&] { return next() != tasks_.end(); }) && !stop.stop_requested()) {
      const std::shared_ptr<Task> task = *next();
      task->stage = task->path.empty() ? Stage::downloading : Stage::tuning;
      lock.unlock();
      Stage end = Stage::done;
      std::string error;
      try {
        error = task->path.empty() ? install(*task, stop) : tune(*task, task->path, stop);
      } catch (const Cancelled&) {
        end = Stage::queued;  // it is off the list, or the installer is ending
      } catch (const std::exception& cause) {
        end = Stage::failed;
        error = cause.what();
      }
      lock.lock();
      task->stage = end;
      task->error = error;
      if (task->ended() && !task->cancelled) remove_ticket(*task);
      options_.changed();
    }
  }

  // False if the task should stop.
  bool report(Task& task, Stage stage, uint64_t done, uint64_t total, const std::stop_token& stop) {
    const std::scoped_lock lock(mutex_);
    task.stage = stage;
    task.done = done;
    task.total = total;
    return !task.cancelled && !stop.stop_requested();
  }

  // This and `tune` return why tuning did not finish.
  std::string install(Task& task, const std::stop_token& stop) {
    keep_default_model();
    const fs::path path = download_model(task.name, [&](const DownloadProgress& progress) {
      if (!report(task, Stage::downloading, progress.all_done, progress.all_total, stop)) throw Cancelled();
    });
    facts_of(path);
    const std::vector<LocalModel> models = all_local_models();
    if (const auto model = std::ranges::find(models, path, &LocalModel::path); model != models.end()) {
      const std::scoped_lock lock(mutex_);
      task.model = model->name;
      if (!task.cancelled) remove_ticket(task);
    }
    options_.changed();
    return options_.tunes_downloads() && !task.model.empty() ? tune(task, path, stop) : "";
  }

  std::string tune(Task& task, const fs::path& path, const std::stop_token& stop) {
    const auto budget = static_cast<uint64_t>(options_.budget.count());
    const TemporaryFolder folder;
    const fs::path progress = folder.path() / "progress";
    std::vector<std::string> command{executable_path().string(), "tune", absolute(path).string(), "--json"};
    command.insert(command.end(), {"--budget", std::to_string(budget), "--progress", progress.string()});
    std::ranges::copy(options_.tune_options(task.model), std::back_inserter(command));
    const Clock::time_point start = Clock::now();
    bool cancelled = false;
    bool wanted = false;
    const ProcessResult result = run_process(command, "", options_.budget + kComparisonLimit, [&] {
      const uint64_t seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start).count();
      if (seconds != task.done && fs::exists(progress)) note_kernel(task, read_file(progress));
      cancelled |= !report(task, Stage::tuning, seconds, budget, stop);
      wanted |= options_.wanted();
      return cancelled || wanted;
    });
    if (cancelled) throw Cancelled();
    if (!result.succeeded())
      return wanted ? "tuning gave way to a request" : "tuning failed: " + cause_in(result.errors);
    options_.tuned(task.model, result.output);
    const std::scoped_lock lock(mutex_);
    task.tuned = true;
    return "";
  }

  void note_kernel(Task& task, std::string kernel) {
    const std::scoped_lock lock(mutex_);
    task.kernel = std::move(kernel);
  }

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable_any added_;
  Tasks tasks_;
  std::jthread worker_;
};

Installer::Installer(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {
  std::vector<fs::directory_entry> tickets = list_folder(tickets_folder());
  std::error_code ignored;
  std::ranges::sort(tickets, {}, [&](const fs::directory_entry& entry) { return entry.last_write_time(ignored); });
  for (const fs::path& path : tickets) {
    try {
      if (const std::string name = read_file(path); ticket(name) == path) install(name);
    } catch (const Error& error) {
      logger().warn("a download is not resumed: {}", error.what());
    }
  }
}
Installer::~Installer() = default;

void Installer::install(const std::string& name) {
  if (!hub_name_of(name)) {
    throw InvalidRequest("model", "the model must be one of the catalogue's, or org/repo[:quant] on Hugging Face");
  }
  impl_->add({{.name = name}});
}

void Installer::tune(const std::string& name, const fs::path& path) {
  impl_->add({{.name = name, .model = name}, path});
}

void Installer::cancel(const std::string& name) { impl_->cancel(name); }
std::vector<Installation> Installer::list() const { return impl_->list(); }

}  // namespace hone
