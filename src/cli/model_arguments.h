#pragma once

#include <filesystem>
#include <string>

#include "cli/arguments.h"
#include "hone/engine.h"

namespace hone {

class ModelHost;

void declare_sampling(Arguments& arguments, Sampling& sampling);

// MODEL and the engine options, which every verb that loads a model shares.
struct ModelArguments {
  std::string name;  // as typed; empty for the default model
  EngineOptions options;
  std::string draft;  // as typed

  void declare(Arguments& arguments);
  // The options alone, for a verb that takes the model some other way.
  void declare_options(Arguments& arguments);
  // Those of the options that choose the CPU's kernels, as another Hone's command line takes them.
  [[nodiscard]] std::vector<std::string> kernel_options() const;
  // The model's file or folder, downloaded first if need be.
  [[nodiscard]] std::filesystem::path resolve() const;
  // Loads it, with its draft model.
  [[nodiscard]] Engine open(const std::filesystem::path& path) const;
  // Loads it as the host's one model, under `alias` unless that is empty.
  void fix(ModelHost& host, const std::filesystem::path& path, std::string alias = "") const;
};

}  // namespace hone
