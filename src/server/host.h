#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/engine.h"
#include "library/local_models.h"
#include "server/memory_plan.h"
#include "server/settings.h"

namespace hone {

// A model in memory.
struct HostedModel {
  ModelInfo info;  // its name is the one that clients use
  std::filesystem::path path;
  bool loading = false;  // if so, the name and path alone are known
  Status status;
  std::optional<std::chrono::seconds> unloads_in;  // unset while it is in use, or if it stays
  std::string problem;  // of a fixed one: why it could not be loaded again as the settings are now
};

// A model that a request may name. Its context is the one that will be served.
struct OfferedModel : ModelInfo {
  std::filesystem::path path;
  std::string chat_template;  // the user's, if any
  bool estimated = false;     // its context may turn out otherwise when it is loaded
};

// Keeps a model in memory while it lives. It must not outlive its host.
struct Lease {
  std::shared_ptr<Engine> engine;
  std::string name;
  std::shared_ptr<const ModelSetup> setup;
  std::filesystem::path path;
};

// The models that a server answers with: one that is fixed, or any of those on this machine, each loaded when a
// request names it. Safe from several threads.
class ModelHost {
 public:
  explicit ModelHost(std::shared_ptr<const ServerSettings> settings);
  ~ModelHost();

  // From now on this model answers to every name, and stays in memory. An embedding model or a reranker of this
  // machine may still be loaded beside it, unless `memory` is set.
  void fix(Engine engine, std::string name, LocalModel model, ModelSetup setup);
  [[nodiscard]] bool is_fixed() const;

  // The model of that name, or the default one for the task if the name stands for that. Loads it if need be, first
  // unloading others to make room, and waiting for them to finish their requests until `abandoned`. Downloads only a
  // draft model that the settings name.
  // Unless it is fixed, a model whose file has changed is loaded again.
  // Throws UnknownModel for any other name, and InvalidRequest if this machine has no model.
  Lease acquire(std::string_view name, const std::function<bool()>& abandoned = {},
                Abilities::Task task = Abilities::Task::generation);
  // Looks at every model that is ready, which does not count as use.
  void visit(const std::function<void(const std::string& name, Engine& engine)>& look);

  // How long a loaded model stays after its last request; unset: until another needs its room. A fixed one always
  // stays.
  void keep(std::string_view name, std::optional<std::chrono::seconds> stay);
  // Now, or after its running requests.
  void unload(std::string_view name) { keep(name, std::chrono::seconds(0)); }

  // Has a loaded model start afresh after its running requests: a fixed one at once, another when it is next asked for.
  void reload(std::string_view name);
  // Reads the settings again, and reloads the models that need it.
  void follow_settings();

  // The fixed model, or one of this machine's. Throws InvalidRequest if there is none.
  [[nodiscard]] LocalModel model_named(std::string_view name) const;
  // These two are as they would be after `change`.
  [[nodiscard]] ModelSetup setup_of(const LocalModel& model, const ServerSettings::Change& change = {}) const;
  [[nodiscard]] MemoryPlan memory_plan(const ServerSettings::Change& change) const;

  [[nodiscard]] std::vector<HostedModel> loaded() const;
  // The default first. Loads none.
  [[nodiscard]] std::vector<OfferedModel> available() const;
  // The one that `acquire` would give. Loads none. Throws UnknownModel if there is none.
  [[nodiscard]] OfferedModel offered(std::string_view name) const;
  // That one's name, or that of a loaded model which has been removed since.
  [[nodiscard]] std::string name_of(std::string_view name) const;

  // Of all models together. The counters include those that have been unloaded.
  [[nodiscard]] Status status() const;
  // Why a loaded model cannot answer, if one cannot.
  std::optional<std::string> fault();
  // Whether any request is being answered, or waits for its model.
  [[nodiscard]] bool busy() const;
  [[nodiscard]] HostOptions options() const;
  [[nodiscard]] const ServerSettings& settings() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
