#include "server/host.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/folders.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "format/names.h"
#include "graph/budget.h"
#include "library/facts.h"
#include "library/fit.h"
#include "library/local_models.h"
#include "server/metrics.h"
#include "server/model_names.h"
#include "tune/idle.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr std::chrono::milliseconds kWatchInterval{100};

struct Finally {
  std::function<void()> action;
  ~Finally() { action(); }
};

LocalModel model_for(std::string_view name, Abilities::Task task) {
  if (std::optional<LocalModel> model = find_local_model(name)) return std::move(*model);
  std::optional<LocalModel> model = default_model(task);
  constexpr std::array kKinds{"model", "embedding model", "reranker"};
  if (!model) {
    throw InvalidRequest("model", fmt::format("this machine has no {} yet; download one with 'hone pull'",
                                              kKinds[static_cast<int>(task)]));
  }
  if (!stands_for_default(name)) throw UnknownModel(name);
  logger().info("a request for {:?} goes to the default model, {:?}", name, model->name);
  return std::move(*model);
}

// A mistake in one model's settings must not hide the others. A request for that model gets the error.
EngineOptions options_to_list(const ModelHost::Options& host, const LocalModel& model) try {
  return host.setup(model).options;
} catch (const Error&) {
  return {.cache = host.engine.cache};
}

int context_for(const ModelFacts& facts, const EngineOptions& options) {
  return options.context > 0 ? options.context : facts.context;
}

}  // namespace

class ModelHost::Impl {
  struct Slot {
    std::string name;
    fs::path path;
    std::shared_ptr<const ModelSetup> setup;
    size_t budget = 0;               // its part of the options' memory, if that is set
    std::unique_ptr<Engine> engine;  // null while it loads or unloads
    int users = 0;
    Clock::time_point used = Clock::now();
    std::optional<std::chrono::seconds> stay;  // after its last use; unset: for good
    bool leaving = false;                      // takes no new request, and goes after the last
    bool fixed = false;
    bool displaced = false;  // the same, but only while a request waits for its room

    [[nodiscard]] bool going() const { return leaving || displaced; }
    [[nodiscard]] std::optional<Clock::time_point> due() const {
      if (!engine || users > 0 || (!going() && !stay)) return std::nullopt;
      return going() ? used : used + *stay;
    }
  };

 public:
  explicit Impl(Options chosen)
      : options(std::move(chosen)), reaper_([this](const std::stop_token& stop) { reap(stop); }) {}

  void fix(Engine engine, std::string name, const fs::path& path, ModelSetup setup) {
    const Lock lock(mutex_);
    slots_.push_back({std::move(name), path, std::make_shared<const ModelSetup>(std::move(setup)), 0,
                      std::make_unique<Engine>(std::move(engine))});
    fixed = slots_.back().fixed = true;
    tune_when_idle(slots_.back());
  }

  Lease acquire(std::string_view name, const std::function<bool()>& abandoned, Abilities::Task task) {
    ++activity;
    Lock lock(mutex_);
    if (Slot* slot = goes_to_fixed(task) ? &slots_.front() : find(name); slot != nullptr && is_ready(*slot))
      return lend(*slot);
    lock.unlock();
    const LocalModel model = model_for(name, task);
    const ModelFacts facts = facts_of(model.path);
    if (fixed && facts.abilities.task == Abilities::Task::generation)
      throw InvalidRequest("model",
                           fmt::format("{} is a model that writes text, and this needs another kind", model.name));
    const ModelSetup setup = options.setup(model);
    ++requests;
    const Finally waited{[this] { --requests; }};
    lock.lock();
    while (true) {
      Slot* slot = find(model.name);
      if (slot != nullptr && is_ready(*slot)) return lend(*slot);
      give_up_if(abandoned);  // before anything is unloaded for it
      if (slot == nullptr && !loading_) return load(model, facts, setup, lock, abandoned);
      wait(lock, abandoned);
    }
  }

  void keep(std::string_view name, std::optional<std::chrono::seconds> stay) {
    const std::optional<LocalModel> model = fixed ? std::nullopt : find_local_model(name);
    const Lock lock(mutex_);
    Slot* slot = find(model ? model->name : name);
    if (slot == nullptr || slot->fixed) return;
    slot->stay = stay;
    slot->leaving |= stay == std::chrono::seconds(0);
    changed_.notify_all();
  }

  std::vector<HostedModel> loaded() const {
    const Lock lock(mutex_);
    std::vector<HostedModel> models;
    for (const Slot& slot : slots_) {
      if (slot.going() && slot.users == 0) continue;
      HostedModel& model = models.emplace_back(HostedModel{.path = slot.path, .loading = !slot.engine});
      if (slot.engine) {
        model.info = slot.engine->info();
        model.status = slot.engine->status();
      }
      model.info.name = slot.name;
      if (const auto due = slot.due()) {
        model.unloads_in = std::chrono::ceil<std::chrono::seconds>(std::max(*due - Clock::now(), Clock::duration()));
      }
    }
    return models;
  }

  std::vector<Lease> borrow() {
    const Lock lock(mutex_);
    std::vector<Lease> leases;
    for (Slot& slot : slots_) {
      if (is_ready(slot)) leases.push_back(lend(slot, false));
    }
    return leases;
  }

  Status status() const {
    const Lock lock(mutex_);
    Status sum = unloaded_;
    for (const Slot& slot : slots_) {
      if (slot.engine) sum = combined(slot.engine->status(), sum);
    }
    if (options.engine.memory != 0 && !fixed) sum.memory.budget = options.engine.memory;
    return sum;
  }

  const Options options;
  std::atomic<bool> fixed = false;
  std::atomic<int> requests = 0;
  std::atomic<uint64_t> activity = 0;

 private:
  static bool is_ready(const Slot& slot) { return slot.engine && !slot.going(); }

  [[nodiscard]] bool goes_to_fixed(Abilities::Task task) const {
    return fixed && (task == Abilities::Task::generation || task == slots_.front().engine->info().abilities.task ||
                     options.engine.memory != 0);
  }

  Slot* find(std::string_view name) {
    const auto found = std::ranges::find(slots_, lower_case(name), [](const Slot& s) { return lower_case(s.name); });
    return found == slots_.end() ? nullptr : &*found;
  }

  Lease lend(Slot& slot, bool for_request = true) {
    ++slot.users;
    if (for_request) ++requests;
    const auto give_back = [this, &slot, for_request](Engine*) {
      const Lock lock(mutex_);
      --slot.users;
      if (for_request) {
        slot.used = Clock::now();
        --requests;
      }
      changed_.notify_all();
    };
    return {{slot.engine.get(), give_back}, slot.name, slot.setup, slot.path};
  }

  static void give_up_if(const std::function<bool()>& abandoned) {
    if (!abandoned || !abandoned()) return;
    logger().info("a request was cancelled while it waited for its model");
    throw QueueFull("the request ended while it waited for its model");
  }

  void wait(Lock& lock, const std::function<bool()>& abandoned) {
    changed_.wait_for(lock, kWatchInterval);
    give_up_if(abandoned);
  }

  [[nodiscard]] size_t free_memory() const {
    if (options.engine.memory == 0) {
      const SystemMemory memory = system_memory();
      return left_of(memory.available, system_reserve(memory));
    }
    size_t free = options.engine.memory;
    for (const Slot& slot : slots_) free -= slot.budget;
    return free;
  }

  // Whether loaded models leave the GPUs less than this. An idle one must not keep the next on the CPU.
  [[nodiscard]] bool crowd_the_gpus(size_t bytes) const {
    const auto on_gpu = [](const Slot& slot) { return slot.engine && slot.engine->info().on_gpu; };
    return std::ranges::any_of(slots_, on_gpu) && free_gpu_bytes(options.engine) < bytes;
  }

  // The idle go before the busy, and the longest unused first. A model too large even alone still gets its try.
  // An encoder takes the CPU sooner than push another model off a GPU.
  void make_room(size_t bytes, bool encoder, Lock& lock, const std::function<bool()>& abandoned) {
    const auto worth = [](const Slot& slot) {
      return std::tuple(slot.fixed, !slot.going(), slot.users > 0, slot.used);
    };
    const Finally undo_displacement{[this] {
      for (Slot& slot : slots_) slot.displaced = false;
    }};
    while (std::ssize(slots_) > (fixed ? 1 : 0) &&
           (std::ssize(slots_) >= options.max_models || free_memory() < bytes || (!encoder && crowd_the_gpus(bytes)))) {
      std::ranges::min_element(slots_, {}, worth)->displaced = true;
      changed_.notify_all();
      for (const size_t before = slots_.size(); slots_.size() == before;) wait(lock, abandoned);
    }
  }

  // What a chat model leaves of the budget, so that the default embedding model need not push it out.
  [[nodiscard]] size_t room_for_embedding(const ModelFacts& chat) const {
    const std::optional<LocalModel> model = default_model(Abilities::Task::embedding);
    if (!model || std::ranges::count(slots_, model->path, &Slot::path) > 0) return 0;
    const size_t bytes = facts_of(model->path).memory_for(0, options.engine.cache);
    return bytes + chat.memory_for(std::min(kUsefulContext, chat.context), options.engine.cache) <= free_memory()
               ? bytes
               : 0;
  }

  // Under one budget, a model takes what several of its longest conversations would, and leaves the rest to others.
  [[nodiscard]] size_t budget_for(const ModelFacts& facts, const EngineOptions& own) const {
    constexpr size_t kConversations = 4;
    if (options.engine.memory == 0) return own.memory;
    if (own.memory != options.engine.memory && own.memory != 0) return std::min(own.memory, free_memory());
    if (facts.abilities.task != Abilities::Task::generation)
      return std::min(free_memory(), facts.memory_for(0, options.engine.cache));
    return std::min(free_memory() - room_for_embedding(facts),
                    facts.memory_for(kConversations * facts.context, options.engine.cache) +
                        4 * kConversations * (facts.recurrent_bytes + facts.window_bytes(options.engine.cache)));
  }

  // One at a time, so that each sees the memory that the last has left.
  Lease load(const LocalModel& model, const ModelFacts& facts, ModelSetup setup, Lock& lock,
             const std::function<bool()>& abandoned) {
    loading_ = true;
    const Finally turn{[this] {
      loading_ = false;
      changed_.notify_all();
    }};
    EngineOptions& own = setup.options;
    const bool encoder = facts.abilities.task != Abilities::Task::generation;
    make_room(facts.memory_for(std::min(kUsefulContext, context_for(facts, own)), own.cache), encoder, lock, abandoned);
    own.memory = budget_for(facts, own);
    const auto slot =
        slots_.insert(slots_.end(), {model.name, model.path, std::make_shared<const ModelSetup>(setup), own.memory});
    if (options.unload_after.count() > 0) slot->stay = options.unload_after;
    std::unique_ptr<Engine> engine;
    lock.unlock();
    try {
      logger().info("loading {:?}", model.name);
      engine = std::make_unique<Engine>(setup.open(model.path, [](const DownloadProgress&) {}));
    } catch (...) {
      lock.lock();
      slots_.erase(slot);
      throw;
    }
    lock.lock();
    slot->engine = std::move(engine);
    if (!encoder) tune_when_idle(*slot);
    return lend(*slot);
  }

  // For the model that was loaded last: two searches at once would spoil each other's timings.
  void tune_when_idle(const Slot& slot) {
    const ModelSetup& setup = *slot.setup;
    if (setup.options.tuning != Tuning::automatic || setup.tune_options.empty()) return;
    const bool on_gpu = slot.engine->info().on_gpu;
    // The tuner loads a few layers beside the model, for which a limit on the GPU's memory leaves no room.
    if (on_gpu && (setup.options.memory != 0 || setup.options.device.find('=') != std::string::npos)) return;
    std::vector<std::string> command{
        executable_path().string(), "tune", absolute(slot.path).string(), "--quiet", "--budget", "30"};
    command.insert(command.end(), setup.tune_options.begin(), setup.tune_options.end());
    command.insert(command.end(), {"--device", on_gpu ? setup.options.device : "cpu"});
    if (on_gpu && slot.engine->info().abilities.task == Abilities::Task::generation) command.emplace_back("--sample");
    const auto activity_count = [this] { return requests > 0 ? ++activity : activity.load(); };
    tuning_ = std::make_unique<IdleTuning>(std::move(command), IdleTuning::Conditions{.activity = activity_count});
  }

  [[nodiscard]] std::optional<Clock::time_point> next_due() const {
    std::optional<Clock::time_point> first;
    for (const Slot& slot : slots_) {
      if (const auto due = slot.due(); due && (!first || *due < *first)) first = due;
    }
    return first;
  }

  // Unloading saves the cache, which takes a while, so it has a thread of its own.
  void reap(const std::stop_token& stop) {
    Lock lock(mutex_);
    while (!stop.stop_requested()) {
      const std::optional<Clock::time_point> due = next_due();
      if (!due || *due > Clock::now()) {
        changed_.wait_until(lock, stop, due.value_or(Clock::now() + std::chrono::hours(24)),
                            [&] { return next_due() != due; });
        continue;
      }
      const auto slot = std::ranges::find(slots_, due, &Slot::due);
      slot->leaving = true;
      std::unique_ptr<Engine> engine = std::move(slot->engine);
      const Status sum = combined(engine->status(), unloaded_);
      unloaded_ = {.disk = sum.disk, .totals = sum.totals, .first_token = sum.first_token};  // only the counters
      lock.unlock();
      engine.reset();
      trim_heap();
      logger().info("unloaded {:?}", slot->name);
      lock.lock();
      slots_.erase(slot);
      changed_.notify_all();
    }
  }

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Slot> slots_;
  bool loading_ = false;
  Status unloaded_;
  std::unique_ptr<IdleTuning> tuning_;
  std::jthread reaper_;
};

ModelHost::ModelHost(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}
ModelHost::~ModelHost() = default;

void ModelHost::fix(Engine engine, std::string name, const fs::path& path, ModelSetup setup) {
  impl_->fix(std::move(engine), std::move(name), path, std::move(setup));
}

Lease ModelHost::acquire(std::string_view name, const std::function<bool()>& abandoned, Abilities::Task task) {
  {
    Lease lease = impl_->acquire(name, abandoned, task);
    if (lease.engine->health().state != Health::State::stale) return lease;
    unload(lease.name);
  }
  return impl_->acquire(name, abandoned, task);
}

std::optional<std::string> ModelHost::fault() {
  for (const Lease& lease : impl_->borrow()) {
    const Health health = lease.engine->health();
    // The next request loads it again, and none may come while a router sees a fault.
    if (health.state == Health::State::stale && !is_fixed()) continue;
    if (health.state != Health::State::ok) return health.cause;
  }
  return std::nullopt;
}

void ModelHost::visit(const std::function<void(const std::string&, Engine&)>& look) {
  for (const Lease& lease : impl_->borrow()) look(lease.name, *lease.engine);
}

std::vector<OfferedModel> ModelHost::available() const {
  std::vector<OfferedModel> models;
  const std::vector<HostedModel> in_memory = loaded();
  if (is_fixed()) return {{in_memory[0].info, in_memory[0].path}};

  const std::optional<LocalModel> first = default_model();
  for (const LocalModel& model : local_models()) {
    const ModelFacts facts = facts_of(model.path);
    const EngineOptions engine = options_to_list(options(), model);
    const int fitting = facts.context_in(usual_memory(engine), engine.cache);
    OfferedModel offered{{.name = model.name,
                          .family = facts.family,
                          .context = context_for(facts, engine),
                          .abilities = facts.abilities,
                          .dimensions = facts.dimensions},
                         model.path,
                         engine.chat_template};
    if (fitting > 0 && fitting < facts.context) offered.context = std::min(offered.context, fitting);
    for (const HostedModel& hosted : in_memory) {
      if (hosted.info.name == model.name && !hosted.loading) offered = {hosted.info, model.path, engine.chat_template};
    }
    models.insert(first && first->name == model.name ? models.begin() : models.end(), std::move(offered));
  }
  return models;
}

OfferedModel ModelHost::offered(std::string_view name) const {
  const std::vector<OfferedModel> models = available();
  if (is_fixed()) return models.front();
  const std::optional<LocalModel> local = find_local_model(name);
  if (!local && (models.empty() || !stands_for_default(name))) throw UnknownModel(name);
  const auto found =
      std::ranges::find(models, (local ? local : default_model()).value_or(LocalModel()).name, &OfferedModel::name);
  if (found == models.end()) throw UnknownModel(name);
  return *found;
}

std::string ModelHost::name_of(std::string_view name) const {
  for (const HostedModel& model : loaded()) {
    if (LocalModel{.name = model.info.name}.answers_to(name)) return model.info.name;
  }
  return offered(name).name;
}

void ModelHost::keep(std::string_view name, std::optional<std::chrono::seconds> stay) { impl_->keep(name, stay); }
std::vector<HostedModel> ModelHost::loaded() const { return impl_->loaded(); }
Status ModelHost::status() const { return impl_->status(); }
bool ModelHost::is_fixed() const { return impl_->fixed; }
bool ModelHost::busy() const { return impl_->requests > 0; }
const ModelHost::Options& ModelHost::options() const { return impl_->options; }

}  // namespace hone
