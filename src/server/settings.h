#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "library/local_models.h"
#include "server/model_setup.h"

namespace hone {

struct HostOptions {
  EngineOptions engine;                     // of models in general. `memory` is for all of them together
  std::chrono::seconds unload_after{1800};  // without a request. 0: only to make room
  int max_models = 4;
};

// The user's lasting settings, under the flags that the server was started with. Each call reads them anew. Safe from
// several threads.
class ServerSettings {
 public:
  using Values = std::map<std::string, std::vector<std::string>>;  // by key, as they would be typed

  struct Key {
    std::string name;
    std::string form;  // of its value, as in --help: such as "N", "SIZE" or "auto|off". Empty for a switch
    std::string help;
    bool for_all = false;  // models
    bool for_one = false;
    bool repeats = false;
    std::vector<std::string> flagged;  // what a flag gives it, which no setting outranks
  };

  struct Change {
    std::optional<LocalModel> model;  // unset: all
    Values values;                    // a key with none is removed
  };

  virtual ~ServerSettings() = default;

  [[nodiscard]] virtual std::vector<Key> keys() const = 0;
  [[nodiscard]] virtual Values values(const std::optional<LocalModel>& model) const = 0;
  // All of it or none. This and the next two throw InvalidRequest, naming the key, for a value that it cannot take.
  virtual void save(const Change& change) const = 0;

  // These two are as they would be after `change`. A model that is `fixed` was named on the command line.
  [[nodiscard]] virtual HostOptions host(const Change& change) const = 0;
  [[nodiscard]] virtual ModelSetup setup(const LocalModel& model, bool fixed, const Change& change) const = 0;
};

}  // namespace hone
