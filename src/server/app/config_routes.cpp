// The settings that `hone config` has too.
#include <algorithm>

#include "library/hub.h"
#include "server/app/expected.h"
#include "server/app/routes.h"

namespace hone::app {
namespace {

// Whoever can use a page must not get to read the user's files, or to change who else can use it.
bool is_for_pages(const ServerSettings::Key& key) {
  const bool names_a_file = key.form.starts_with("FILE") || key.form == "PATH" || key.form == "MODEL";
  return key.for_one ? !names_a_file : key.name == "max-models" || key.name == "unload-after";
}

Json describe_values(ServerSettings::Values values, const std::vector<ServerSettings::Key>& keys) {
  Json json = Json::object();
  for (const ServerSettings::Key& key : keys) {
    if (values.contains(key.name)) json[key.name] = std::move(values[key.name]);
  }
  return json;
}

Json describe_config(const ModelHost& host) {
  constexpr const char* kTokenSources[] = {"none", "variable", "hone", "login"};
  const ServerSettings& settings = host.settings();
  std::vector<ServerSettings::Key> keys = settings.keys();
  std::erase_if(keys, std::not_fn(is_for_pages));
  const auto describe_key = [](const ServerSettings::Key& key) {
    return Json{{"name", key.name},       {"form", key.form},       {"help", key.help},      {"for_all", key.for_all},
                {"for_one", key.for_one}, {"repeats", key.repeats}, {"flagged", key.flagged}};
  };
  const auto describe_gpu = [](const GpuName& gpu) { return Json{{"device", gpu.device}, {"title", gpu.title}}; };
  Json config{{"keys", to_array(keys, describe_key)},
              {"general", describe_values(settings.values({}), keys)},
              {"models", Json::array()},
              {"gpus", to_array(gpus_here("auto"), describe_gpu)},
              {"hub_token", kTokenSources[static_cast<int>(Hub().token().source)]}};
  const auto add = [&](const std::string& name, const LocalModel& model) {
    config["models"].push_back({{"name", name}, {"values", describe_values(settings.values(model), keys)}});
  };
  if (host.is_fixed()) {
    const std::string name = host.available().front().name;
    add(name, host.model_named(name));
  } else {
    for (const LocalModel& model : local_models()) add(model.name, model);
  }
  return config;
}

// The body's `values` are for its `model`, or else for all.
ServerSettings::Change read_change(const RouteCall& call) {
  ServerSettings::Change change;
  if (const Field model = call.body["model"]) change.model = call.host.model_named(model.text());
  const std::vector<ServerSettings::Key> keys = call.host.settings().keys();
  const Field values = call.body["values"];
  for (const auto& [name, ignored] : values.object().items()) {
    const auto key = std::ranges::find(keys, name, &ServerSettings::Key::name);
    if (key == keys.end() || !is_for_pages(*key)) values[name].refuse("is not a setting that a page may change");
    std::vector<std::string>& given = change.values[name];
    for (const Field& value : values[name].items()) given.push_back(value.text());
  }
  return change;
}

// Throws for what is well formed, but would keep a model from loading.
void check_change(const ModelHost& host, const ServerSettings::Change& change) {
  const EngineOptions options =
      change.model ? host.setup_of(*change.model, change).options : host.settings().host(change).engine;
  try {
    gpus_here(options.device);
  } catch (const Error& error) {
    throw InvalidRequest("device", error.what());
  }
  if (!change.model || options.rope.given() || !options.metadata.empty()) return;
  if (const int trained = facts_of(change.model->path).context; options.context > trained)
    throw InvalidRequest("ctx", fmt::format("ctx is past the {} tokens that this model was trained for", trained));
}

// What a model gets `now`, and would `then`. A general change is shown by the default model, if there is one.
Json preview_change(const RouteCall& call) {
  const ServerSettings::Change change = read_change(call);
  check_change(call.host, change);
  const std::vector<OfferedModel> models = change.model ? std::vector<OfferedModel>() : call.host.available();
  if (!change.model && models.empty()) return nullptr;
  const std::string name = change.model ? call.body["model"].text() : models.front().name;
  const LocalModel model = change.model ? *change.model : call.host.model_named(name);
  const auto after = [&](const ServerSettings::Change& made) {
    try {
      return expected_of(facts_of(model.path), model.path, call.host.setup_of(model, made).options,
                         call.host.memory_plan(made));
    } catch (const Error&) {
      return Json();  // the change may be what mends it
    }
  };
  return {{"model", name}, {"now", after({})}, {"then", after(change)}};
}

}  // namespace

void add_config_routes(const Routes& routes) {
  routes.topic("config", std::chrono::seconds(5), [&host = routes.server.models()] { return describe_config(host); });
  routes.post("preview", preview_change);
  routes.post("config", [events = routes.events](const RouteCall& call) {
    const ServerSettings::Change change = read_change(call);
    check_change(call.host, change);
    call.host.settings().save(change);
    call.host.follow_settings();
    events->changed({"config", "library", "activity"});
    return Json::object();
  });
}

}  // namespace hone::app
