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

}  // namespace

class ModelHost::Impl {
  struct Slot {
    std::string name;
    LocalModel model;
    std::shared_ptr<const ModelSetup> setup;  // as the settings give it
    size_t budget = 0;                        // its part of the options' memory, if that is set
    std::unique_ptr<Engine> engine;           // null while it loads or unloads
    ModelInfo info;                           // of the latest engine
    int users = 0;
    Clock::time_point used = Clock::now();
    std::optional<std::chrono::seconds> stay;  // after its last use; unset: for good
    bool leaving = false;                      // takes no new request, and goes after the last
    bool displaced = false;                    // the same, but only while a request waits for its room
    bool fixed = false;
    // Of a fixed one.
    std::shared_ptr<const ModelSetup> next;  // it is to be loaded again with this, and until then takes no request
    std::string problem;                     // why the last such load failed
    bool broken = false;                     // and so did one with the setup before

    [[nodiscard]] bool going() const { return leaving || displaced || next; }
    [[nodiscard]] std::optional<Clock::time_point> due() const {
      if ((!engine && !broken) || users > 0 || (!going() && !stay)) return std::nullopt;
      return going() ? used : used + *stay;
    }
    // The idle go before the busy, and the longest unused first.
    [[nodiscard]] auto worth() const { return std::tuple(fixed, !going(), users > 0, used); }
    void take(std::unique_ptr<Engine> loaded) {
      engine = std::move(loaded);
      info = engine->info();
    }
  };

 public:
  explicit Impl(std::shared_ptr<const ServerSettings> given)
      : settings(std::move(given)),
        options_(settings->host({})),
        reaper_([this](const std::stop_token& stop) { reap(stop); }) {}

  void fix(Engine engine, std::string name, LocalModel model, ModelSetup setup) {
    const Lock lock(mutex_);
    Slot& slot =
        slots_.emplace_back(std::move(name), std::move(model), std::make_shared<const ModelSetup>(std::move(setup)));
    slot.take(std::make_unique<Engine>(std::move(engine)));
    fixed = slot.fixed = true;
    tune_when_idle(slot);
  }

  Lease acquire(std::string_view name, const std::function<bool()>& abandoned, Abilities::Task task) {
    ++activity;
    ++requests;
    const Finally waited{[this] { --requests; }};
    Lock lock(mutex_);
    if (goes_to_fixed(task)) return lend(await_fixed(lock, abandoned));
    if (Slot* slot = find(name); slot != nullptr && is_ready(*slot)) return lend(*slot);

    lock.unlock();
    const LocalModel model = model_for(name, task);
    const ModelFacts facts = facts_of(model.path);
    if (fixed && facts.abilities.task == Abilities::Task::generation)
      throw InvalidRequest("model",
                           fmt::format("{} is a model that writes text, and this needs another kind", model.name));

    lock.lock();
    while (true) {
      Slot* slot = find(model.name);
      if (slot != nullptr && is_ready(*slot)) return lend(*slot);
      give_up_if(abandoned);  // before anything is unloaded for it
      if (slot == nullptr && !loading_) return load(model, facts, lock, abandoned);
      wait(lock, abandoned);
    }
  }

  void reload(std::string_view name) {
    const Lock lock(mutex_);
    if (Slot* slot = find(name)) reload(*slot, slot->next ? slot->next : slot->setup);
  }

  void follow_settings() {
    const Lock lock(mutex_);
    const HostOptions before = std::exchange(options_, settings->host({}));
    ++settings_changes_;
    for (Slot& slot : slots_) {
      if (!slot.fixed && options_.unload_after != before.unload_after) slot.stay = usual_stay();
      ModelSetup setup = current_setup(slot);
      if (slot.setup->tune_options.empty()) setup.tune_options.clear();
      const bool same = setup.options == slot.setup->options && setup.draft == slot.setup->draft &&
                        options_.engine.memory == before.engine.memory;
      if (same && is_ready(slot)) {
        slot.setup = std::make_shared<const ModelSetup>(std::move(setup));
        slot.problem.clear();
      } else {
        reload(slot, std::make_shared<const ModelSetup>(std::move(setup)));
      }
    }
    changed_.notify_all();
  }

  // Its name for clients, and the model.
  std::optional<std::pair<std::string, LocalModel>> fixed_model() const {
    const Lock lock(mutex_);
    return fixed ? std::optional(std::pair(slots_.front().name, slots_.front().model)) : std::nullopt;
  }

  std::optional<std::string> breakage() const {
    const Lock lock(mutex_);
    return fixed && slots_.front().broken ? std::optional(slots_.front().problem) : std::nullopt;
  }

  HostOptions options() const {
    const Lock lock(mutex_);
    return options_;
  }

  MemoryPlan memory_plan(const HostOptions& options) const {
    const Lock lock(mutex_);
    return plan(options);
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
      if (!slot.fixed && slot.going() && slot.users == 0) continue;
      HostedModel& model = models.emplace_back(
          HostedModel{.info = slot.info, .path = slot.model.path, .loading = !slot.engine, .problem = slot.problem});
      if (slot.engine) model.status = slot.engine->status();
      model.info.name = slot.name;
      if (const auto due = slot.due(); due && !slot.fixed) {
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
    if (options_.engine.memory != 0 && !fixed) sum.memory.budget = options_.engine.memory;
    return sum;
  }

  const std::shared_ptr<const ServerSettings> settings;
  std::atomic<bool> fixed = false;
  std::atomic<int> requests = 0;
  std::atomic<uint64_t> activity = 0;

 private:
  static bool is_ready(const Slot& slot) { return slot.engine && !slot.going(); }

  [[nodiscard]] bool goes_to_fixed(Abilities::Task task) const {
    return fixed && (task == Abilities::Task::generation || task == slots_.front().info.abilities.task ||
                     options_.engine.memory != 0);
  }

  Slot& await_fixed(Lock& lock, const std::function<bool()>& abandoned) {
    Slot& slot = slots_.front();
    while (!is_ready(slot)) {
      if (slot.broken && !slot.next) throw ModelChanged(slot.problem);
      wait(lock, abandoned);
    }
    return slot;
  }

  // A mistake in one model's settings must not keep the others from theirs.
  [[nodiscard]] ModelSetup current_setup(const Slot& slot) const try {
    return settings->setup(slot.model, slot.fixed, {});
  } catch (const Error&) {
    return *slot.setup;
  }

  void reload(Slot& slot, std::shared_ptr<const ModelSetup> setup) {
    if (slot.fixed) slot.next = std::move(setup);
    slot.leaving = !slot.fixed;
    changed_.notify_all();
  }

  [[nodiscard]] std::optional<std::chrono::seconds> usual_stay() const {
    return options_.unload_after.count() > 0 ? std::optional(options_.unload_after) : std::nullopt;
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
    return {{slot.engine.get(), give_back}, slot.name, slot.setup, slot.model.path};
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

  [[nodiscard]] MemoryPlan plan(const HostOptions& options) const {
    std::vector<const Slot*> order;
    for (const Slot& slot : slots_) order.push_back(&slot);
    std::ranges::sort(order, {}, &Slot::worth);
    std::vector<MemoryPlan::Loaded> loaded;
    for (const Slot* slot : order) {
      const MemoryUse use = slot->engine ? slot->engine->status().memory : MemoryUse();
      const size_t used = use.weights + use.pages + use.recurrent + use.snapshots;
      loaded.push_back({slot->model.path, std::max(used, options.engine.memory != 0 ? slot->budget : 0), slot->fixed});
    }
    return {options, std::move(loaded)};
  }

  // Whether loaded models leave the GPUs less than this. An idle one must not keep the next on the CPU.
  [[nodiscard]] bool crowd_the_gpus(size_t bytes) const {
    const auto on_gpu = [](const Slot& slot) { return slot.engine && slot.engine->info().on_gpu; };
    return std::ranges::any_of(slots_, on_gpu) && free_gpu_bytes(options_.engine) < bytes;
  }

  // A model too large even alone still gets its try. An encoder takes the CPU sooner than push another model off a GPU.
  void make_room(size_t bytes, bool encoder, Lock& lock, const std::function<bool()>& abandoned) {
    const Finally undo_displacement{[this] {
      for (Slot& slot : slots_) slot.displaced = false;
    }};
    while (std::ssize(slots_) > (fixed ? 1 : 0) &&
           (plan(options_).is_crowded(bytes) || (!encoder && crowd_the_gpus(bytes)))) {
      std::ranges::min_element(slots_, {}, &Slot::worth)->displaced = true;
      changed_.notify_all();
      for (const size_t before = slots_.size(); slots_.size() == before;) wait(lock, abandoned);
    }
  }

  // One at a time, so that each sees the memory that the last has left.
  Lease load(const LocalModel& model, const ModelFacts& facts, Lock& lock, const std::function<bool()>& abandoned) {
    loading_ = true;
    const Finally turn{[this] {
      loading_ = false;
      changed_.notify_all();
    }};
    const int settings_seen = settings_changes_;
    const auto asked = std::make_shared<const ModelSetup>(settings->setup(model, /*fixed=*/false, {}));
    const bool encoder = facts.abilities.task != Abilities::Task::generation;
    make_room(MemoryPlan::useful_bytes(facts, asked->options), encoder, lock, abandoned);

    const MemoryPlan memory = plan(options_);
    ModelSetup setup = *asked;
    setup.options.memory = memory.budget_for(facts, asked->options);
    const auto slot = slots_.insert(slots_.end(), {model.name, model, asked, setup.options.memory});
    slot->stay = usual_stay();
    slot->leaving = settings_changes_ != settings_seen;

    std::unique_ptr<Engine> engine;
    lock.unlock();
    try {
      logger().info("loading {:?}", model.name);
      const std::optional<int> context = memory.context_for(facts, asked->options);
      if (context && *context < wanted_context(facts, asked->options)) {
        logger().warn("the memory budget limits the context to {} tokens", *context);
        setup.options.context = *context;
      }
      engine = std::make_unique<Engine>(setup.open(model.path, [](const DownloadProgress&) {}));
    } catch (...) {
      lock.lock();
      slots_.erase(slot);
      throw;
    }
    lock.lock();
    slot->take(std::move(engine));
    if (!encoder) tune_when_idle(*slot);
    return lend(*slot);
  }

  // A fixed model that cannot be loaded as the settings are now goes on as it was.
  void load_fixed_again(Slot& slot, Lock& lock) {
    slot.problem.clear();
    slot.broken = false;
    for (const auto& setup : {std::exchange(slot.next, nullptr), slot.setup}) {
      lock.unlock();
      try {
        auto engine = std::make_unique<Engine>(setup->open(slot.model.path, [](const DownloadProgress&) {}));
        lock.lock();
        slot.setup = setup;
        slot.take(std::move(engine));
        return tune_when_idle(slot);
      } catch (const std::exception& error) {
        logger().error("{:?} cannot be loaded again: {}", slot.name, error.what());
        if (!lock) lock.lock();
        if (slot.problem.empty()) slot.problem = error.what();
      }
    }
    slot.broken = true;
  }

  // For the model that was loaded last: two searches at once would spoil each other's timings.
  void tune_when_idle(const Slot& slot) {
    const ModelSetup& setup = *slot.setup;
    if (setup.options.tuning != Tuning::automatic || setup.tune_options.empty()) return;
    const bool on_gpu = slot.engine->info().on_gpu;
    // The tuner loads a few layers beside the model, for which a limit on the GPU's memory leaves no room.
    if (on_gpu && (setup.options.memory != 0 || setup.options.device.find('=') != std::string::npos)) return;
    std::vector<std::string> command{
        executable_path().string(), "tune", absolute(slot.model.path).string(), "--quiet", "--budget", "30"};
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
      slot->leaving = !slot->fixed;
      std::unique_ptr<Engine> engine = std::move(slot->engine);
      const Status sum = combined(engine ? engine->status() : Status(), unloaded_);
      unloaded_ = {.disk = sum.disk, .totals = sum.totals, .first_token = sum.first_token};  // only the counters
      lock.unlock();
      engine.reset();
      trim_heap();
      logger().info("unloaded {:?}", slot->name);
      lock.lock();
      if (slot->fixed) {
        load_fixed_again(*slot, lock);
      } else {
        slots_.erase(slot);
      }
      changed_.notify_all();
    }
  }

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  HostOptions options_;
  int settings_changes_ = 0;
  std::list<Slot> slots_;
  bool loading_ = false;
  Status unloaded_;
  std::unique_ptr<IdleTuning> tuning_;
  std::jthread reaper_;
};

ModelHost::ModelHost(std::shared_ptr<const ServerSettings> settings)
    : impl_(std::make_unique<Impl>(std::move(settings))) {}
ModelHost::~ModelHost() = default;

void ModelHost::fix(Engine engine, std::string name, LocalModel model, ModelSetup setup) {
  impl_->fix(std::move(engine), std::move(name), std::move(model), std::move(setup));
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
  return impl_->breakage();
}

void ModelHost::visit(const std::function<void(const std::string&, Engine&)>& look) {
  for (const Lease& lease : impl_->borrow()) look(lease.name, *lease.engine);
}

LocalModel ModelHost::model_named(std::string_view name) const {
  const auto fixed = impl_->fixed_model();
  return fixed && fixed->first == name ? fixed->second : local_model(name);
}

ModelSetup ModelHost::setup_of(const LocalModel& model, const ServerSettings::Change& change) const {
  const auto fixed = impl_->fixed_model();
  return settings().setup(model, fixed && fixed->second.path == model.path, change);
}

MemoryPlan ModelHost::memory_plan(const ServerSettings::Change& change) const {
  const HostOptions then = change.values.empty() ? options() : settings().host(change);
  return then.engine.memory == options().engine.memory ? impl_->memory_plan(then) : MemoryPlan(then, {});
}

void ModelHost::keep(std::string_view name, std::optional<std::chrono::seconds> stay) { impl_->keep(name, stay); }
std::vector<HostedModel> ModelHost::loaded() const { return impl_->loaded(); }
Status ModelHost::status() const { return impl_->status(); }
bool ModelHost::is_fixed() const { return impl_->fixed; }
bool ModelHost::busy() const { return impl_->requests > 0; }
HostOptions ModelHost::options() const { return impl_->options(); }
const ServerSettings& ModelHost::settings() const { return *impl_->settings; }
void ModelHost::reload(std::string_view name) { impl_->reload(name); }
void ModelHost::follow_settings() { impl_->follow_settings(); }

}  // namespace hone
