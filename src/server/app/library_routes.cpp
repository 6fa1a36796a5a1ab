// Models, their downloads and tuning, and the machine that they run on.
#include <chrono>
#include <memory>
#include <mutex>

#include "base/fail.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/process.h"
#include "library/facts.h"
#include "library/fit.h"
#include "library/installer.h"
#include "library/local_models.h"
#include "library/unfinished.h"
#include "server/app/expected.h"
#include "server/app/routes.h"
#include "server/app/store.h"
#include "server/metrics.h"
#include "text/characters.h"

namespace hone::app {
namespace {

// Its details, or else the problem.
Json describe(const LocalModel& model, const ModelHost& host, const MemoryPlan& plan) {
  Json json{{"name", model.name},
            {"source", model.source >= LocalModel::Source::folder ? "your own files" : title_of(model.source)},
            {"repository", model.repository},
            {"path", weights_path(model).string()},
            {"bytes", model.bytes},
            {"removable", model.removable()},
            {"added", model.source == LocalModel::Source::file}};
  try {
    const ModelFacts facts = facts_of(model.path);
    json["capabilities"] = capabilities(facts.abilities);
    json["details"] = {{"quant", facts.quant},
                       {"parameters", facts.parameters},
                       {"fit", expected_of(facts, model.path, host.setup_of(model).options, plan)}};
  } catch (const Error& error) {
    json["problem"] = error.what();
  }
  return json;
}

Json describe(const Offer& offer, const ModelHost& host, const MemoryPlan& plan) {
  const ModelFacts facts =
      facts_of(*offer.model, *std::ranges::find(offer.model->editions, offer.quant, &CatalogueModel::Edition::quant));
  return {{"name", offer.name},
          {"title", offer.model->title},
          {"summary", offer.model->summary},
          {"licence", offer.model->licence},
          {"repository", offer.model->repository},
          {"parameters", offer.model->parameters},
          {"quant", offer.quant},
          {"capabilities", offer.model->capabilities},
          {"download_bytes", offer.download_bytes},
          {"fit", expected_of(facts, {}, general_options(host, facts), plan)},
          {"recommended", offer.recommended},
          {"here", offer.here}};
}

Json describe_unfinished(const UnfinishedDownload& one) {
  return {{"name", one.name}, {"bytes", one.bytes}, {"total", one.total}};
}

Json describe_installation(const Installation& one) {
  constexpr const char* kStages[] = {"queued", "downloading", "tuning", "done", "failed"};
  return {{"name", one.name},     {"stage", kStages[static_cast<int>(one.stage)]},
          {"done", one.done},     {"total", one.total},
          {"model", one.model},   {"error", one.error},
          {"kernel", one.kernel}, {"tuned", one.tuned}};
}

Json describe_hosted(const HostedModel& model) {
  return {{"name", model.info.name},
          {"status", model.loading ? Json() : Json::parse(status_json(model.status, {}))},
          {"context", model.info.context},
          {"problem", model.problem},
          {"step_bytes", facts_if_any(model.path).read_bytes}};
}

Installer::Options installer_options(ModelHost& host, const std::shared_ptr<Events>& events) {
  const auto tune_options = [&host](const std::string& model) {
    ModelSetup setup = host.setup_of(host.model_named(model));
    setup.tune_options.insert(setup.tune_options.end(), {"--device", setup.options.device});
    return setup.tune_options;
  };
  const auto tuned = [&host](const std::string& model, const std::string& report) {
    host.reload(model);  // a model's kernels are chosen as it loads
    try {
      save_tuning(model, report);
    } catch (const Error& error) {
      logger().warn("{}", error.what());  // the tuning itself is stored elsewhere
    }
  };
  return {.tune_options = tune_options,
          .tunes_downloads = [&host] { return host.options().engine.tuning == Tuning::automatic; },
          .wanted = [&host] { return host.busy(); },
          .tuned = tuned,
          .changed = [events] { events->changed({"activity", "library", "tunings"}); }};
}

class Library {
 public:
  explicit Library(const Routes& routes)
      : host_(routes.server.models()), installer_(installer_options(host_, routes.events)) {}

  [[nodiscard]] Json models() const {
    const MemoryPlan plan = host_.memory_plan({});
    Json models = Json::array();
    for (const LocalModel& model : all_local_models()) {
      Json described = describe(model, host_, plan);
      // What other programs hold and Hone cannot run is their business.
      const bool theirs = !model.removable() && model.source != LocalModel::Source::file;
      if (!theirs || described.contains("capabilities")) models.push_back(std::move(described));
    }
    Json served = Json::array();
    for (const OfferedModel& model : host_.available()) {
      if (model.abilities.task != Abilities::Task::generation) continue;
      served.push_back({{"name", model.name}, {"context", model.context}, {"vision", model.abilities.vision}});
    }
    const std::vector<Offer> catalogue = offers(measure_machine(host_.options().engine));
    return {{"fixed", host_.is_fixed()},
            {"served", served},
            {"models", models},
            {"unfinished", to_array(unfinished_downloads(), describe_unfinished)},
            {"offers", to_array(catalogue, [&](const Offer& offer) { return describe(offer, host_, plan); })}};
  }

  // Read every second, so it must be cheap.
  [[nodiscard]] Json activity() const {
    const std::chrono::duration<double> clock = std::chrono::steady_clock::now().time_since_epoch();
    return {{"clock_seconds", clock.count()},
            {"resident_bytes", resident_bytes()},
            {"installations", to_array(installer_.list(), describe_installation)},
            {"hosted", to_array(host_.loaded(), describe_hosted)}};
  }

  // Measured once, in a process of its own, which takes its buffers with it.
  Json hardware(const HttpRequest& request) {
    const std::scoped_lock lock(hardware_mutex_);
    if (!hardware_) {
      const ProcessResult result = run_process({executable_path().string(), "hardware", "--json"}, "",
                                               std::chrono::minutes(5), request.abandoned);
      hardware_ = parse_object(result.output);
      if (!hardware_) fail("the hardware could not be measured; run 'hone hardware' to see why");
    }
    return *hardware_;
  }

  void download(const std::string& name) { installer_.install(std::string(trim(name))); }
  void cancel(const std::string& name) { installer_.cancel(name); }
  void discard(const std::string& name) {
    installer_.cancel(name);
    remove_unfinished_download(name);
  }
  void choose(const std::string& name) { choose_default_model(name); }
  void unload(const std::string& name) { host_.unload(name); }

  void tune(const std::string& name) {
    for (const OfferedModel& model : host_.available()) {
      if (model.name == name) return installer_.tune(name, model.path);
    }
    throw InvalidRequest("name", "the name is not that of a model which this server has");
  }

  void remove(const std::string& name) {
    if (local_model(name).removable()) host_.unload(name);
    for (const Installation& one : installer_.list()) {
      if (one.model == name) installer_.cancel(one.name);
    }
    remove_model(name);
  }

 private:
  ModelHost& host_;
  Installer installer_;
  std::mutex hardware_mutex_;
  std::optional<Json> hardware_;
};

constexpr std::pair<const char*, void (Library::*)(const std::string&)> kLibraryVerbs[] = {
    {"download", &Library::download}, {"tune", &Library::tune},     {"cancel", &Library::cancel},
    {"discard", &Library::discard},   {"choose", &Library::choose}, {"unload", &Library::unload},
    {"remove", &Library::remove},
};

}  // namespace

void add_library_routes(const Routes& routes) {
  using namespace std::chrono_literals;
  const auto library = std::make_shared<Library>(routes);
  routes.topic("library", 5s, [&own = *library] { return own.models(); });
  routes.topic("activity", 1s, [&own = *library] { return own.activity(); });
  routes.get("hardware", [library](const RouteCall& call) { return library->hardware(call.request); });
  for (const auto& [name, verb] : kLibraryVerbs) {
    routes.post(name, [library, verb, events = routes.events](const RouteCall& call) {
      std::invoke(verb, *library, call.body["name"].text());
      events->changed({"activity", "library"});
      return Json::object();
    });
  }
}

}  // namespace hone::app
