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
#include "server/model_setup.h"

namespace hone {

// A model in memory.
struct HostedModel {
  ModelInfo info;  // its name is the one that clients use
  std::filesystem::path path;
  bool loading = false;  // if so, the name and path alone are known
  Status status;
  std::optional<std::chrono::seconds> unloads_in;  // unset while it is in use, or if it stays
};

// A model that a request may name. Its context is the one that will be served.
struct OfferedModel : ModelInfo {
  std::filesystem::path path;
  std::string chat_template;  // the user's, if any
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
  struct Options {
    EngineOptions engine;                     // of models in general. `memory` is for all of them together
    std::chrono::seconds unload_after{1800};  // without a request. 0: only to make room
    int max_models = 4;
    std::vector<std::string> tune_options;  // for `hone tune`, which runs while the machine is idle. Empty: never
    std::function<ModelSetup(const LocalModel&)> setup;  // of a model that is not fixed; asked anew for each load
  };

  explicit ModelHost(Options options);
  ~ModelHost();

  // From now on this model answers to every name, and stays in memory. An embedding model or a reranker of this
  // machine may still be loaded beside it, unless `memory` is set.
  void fix(Engine engine, std::string name, const std::filesystem::path& path, ModelSetup setup);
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
  [[nodiscard]] const Options& options() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
