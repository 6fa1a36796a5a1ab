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
#include "server/app/routes.h"
#include "server/metrics.h"

namespace hone::app {
namespace {

Json describe(const Fit& fit) {
  return {{"fits", fit.fits}, {"context", fit.context}, {"decode_per_s", fit.decode_per_s}};
}

Json describe(const LocalModel& model, const Machine& machine) {
  Json json{{"name", model.name},
            {"source", title_of(model.source)},
            {"path", weights_path(model).string()},
            {"bytes", model.bytes},
            {"removable", model.removable()}};
  try {
    const ModelDetails details = inspect_model(model.path, machine);
    json["details"] = {{"quant", details.quant}, {"parameters", details.parameters}, {"fit", describe(details.fit)}};
    json["capabilities"] = capabilities(details.abilities);
  } catch (const Error& error) {
    json["problem"] = error.what();
  }
  return json;
}

Json describe_offer(const Offer& offer) {
  return {{"name", offer.name},
          {"title", offer.model->title},
          {"summary", offer.model->summary},
          {"licence", offer.model->licence},
          {"parameters", offer.model->parameters},
          {"quant", offer.quant},
          {"capabilities", offer.model->capabilities},
          {"download_bytes", offer.download_bytes},
          {"fit", describe(offer.fit)},
          {"recommended", offer.recommended},
          {"here", offer.here}};
}

Json describe_installation(const Installation& one) {
  constexpr const char* kStages[] = {"queued", "downloading", "tuning", "done", "failed", "cancelled"};
  return {{"name", one.name},     {"stage", kStages[static_cast<int>(one.stage)]},
          {"done", one.done},     {"total", one.total},
          {"model", one.model},   {"error", one.error},
          {"kernel", one.kernel}, {"tuned", one.tuned}};
}

Json describe_hosted(const HostedModel& model) {
  return {{"name", model.info.name},
          {"status", model.loading ? Json() : Json::parse(status_json(model.status, {}))},
          {"step_bytes", facts_if_any(model.path).read_bytes}};
}

Installer::Options installer_options(const ModelHost& host) {
  const auto keep = [](const std::string& model, const std::string& report) {
    try {
      save_tuning(model, report);
    } catch (const Error& error) {
      logger().warn("{}", error.what());  // the tuning itself is stored elsewhere
    }
  };
  return {.tune_options = host.options().tune_options,
          .tune_after_download = host.options().engine.tuning == Tuning::automatic,
          .wanted = [&host] { return host.busy(); },
          .tuned = keep};
}

class Library {
 public:
  explicit Library(ModelHost& host) : host_(host), installer_(installer_options(host)) {}

  [[nodiscard]] Json models() const {
    const Machine machine = measure_machine(host_.options().engine);
    Json served = Json::array();
    Json seeing = Json::array();
    for (const OfferedModel& model : host_.available()) {
      if (model.abilities.task == Abilities::Task::generation) served.push_back(model.name);
      if (model.abilities.vision) seeing.push_back(model.name);
    }
    return {{"fixed", host_.is_fixed()},
            {"served", served},
            {"seeing", seeing},
            {"models", to_array(local_models(), [&](const LocalModel& model) { return describe(model, machine); })},
            {"offers", to_array(offers(machine), describe_offer)}};
  }

  // Asked for every second, so it must be cheap.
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

  void download(const std::string& name) { installer_.install(name); }
  void cancel(const std::string& name) { installer_.cancel(name); }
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
    remove_model(name);
    for (const Installation& one : installer_.list()) {
      if (one.model == name) installer_.cancel(one.name);
    }
  }

 private:
  ModelHost& host_;
  Installer installer_;
  std::mutex hardware_mutex_;
  std::optional<Json> hardware_;
};

constexpr std::pair<const char*, void (Library::*)(const std::string&)> kVerbs[] = {
    {"/app/download", &Library::download}, {"/app/tune", &Library::tune},     {"/app/cancel", &Library::cancel},
    {"/app/choose", &Library::choose},     {"/app/unload", &Library::unload}, {"/app/remove", &Library::remove},
};

}  // namespace

void add_library_routes(Server& server) {
  const auto library = std::make_shared<Library>(server.models());
  add_route(server, "GET", "/app/library", [library](const RouteCall&) { return library->models(); });
  add_route(server, "GET", "/app/activity", [library](const RouteCall&) { return library->activity(); });
  add_route(server, "GET", "/app/hardware",
            [library](const RouteCall& call) { return library->hardware(call.request); });
  for (const auto& [path, verb] : kVerbs) {
    add_route(server, "POST", path, [library, verb](const RouteCall& call) {
      std::invoke(verb, *library, call.body["name"].text());
      return Json::object();
    });
  }
}

}  // namespace hone::app
