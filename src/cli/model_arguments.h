#pragma once

#include <filesystem>
#include <string>

#include "cli/arguments.h"
#include "hone/engine.h"
#include "library/local_models.h"
#include "server/model_setup.h"

namespace hone {

class ModelHost;
class UserSettings;

// MODEL and the options that go with it, which every verb that loads a model shares.
struct ModelArguments : ModelSetup {
  std::string name;               // as typed; empty for the default model
  std::string alias;              // what clients call it, unless empty
  bool context_is_bound = false;  // a model that was trained for less keeps its own
  bool as_llama_server = false;   // what is unset takes llama-server's default
  const Arguments* declared = nullptr;

  void declare(Arguments& arguments);
  // The options alone, for a verb that takes the model some other way.
  void declare_options(Arguments& arguments);
  // More of them, for a verb that answers requests.
  void declare_replies(Arguments& arguments);
  void declare_queue(Arguments& arguments);

  // Those of the options that choose the CPU's kernels, as another Hone's command line takes them.
  [[nodiscard]] std::vector<std::string> kernel_options() const;

  // The general settings, then the model's own, then the flags. A model that was not `named` on the command line
  // gets no flag that belongs to one model, and takes --ctx as a bound.
  [[nodiscard]] ModelArguments for_model(const LocalModel& model, bool named, const UserSettings& settings) const;

  // The model's file or folder, downloaded first if need be. From then on these are the options for that model.
  [[nodiscard]] std::filesystem::path resolve();
  // The model that lies there, which also answers to the alias.
  [[nodiscard]] LocalModel aliased(const std::filesystem::path& path) const;
  // Loads it as the host's one model.
  void fix(ModelHost& host, const std::filesystem::path& path) const;
};

}  // namespace hone
