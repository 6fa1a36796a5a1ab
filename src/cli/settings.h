#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "library/local_models.h"

namespace hone {

// settings.toml: flags that last. Those for one model stand in its table, [models."NAME"].
class UserSettings {
 public:
  using Argument = Arguments::Argument;

  struct Entry {
    std::string model;                   // empty for a general setting
    std::string spelling;                // of its key, in the file
    const Argument* argument = nullptr;  // null if there is no such key
    std::vector<std::string> values;
    int line = 0;
    std::string fault;  // in its form
  };

  static std::filesystem::path path();
  // Every option that can be a setting. Their targets are scratch, so taking a value only checks it.
  static const Arguments& keys();
  // By a flag's name, Hone's or llama-server's, in any letter case, and with _ for -. Null if there is none.
  static const Argument* find_key(std::string_view name);
  // Why the key cannot be set in general, or for one model. Empty if it can.
  static std::string misplaced(const Argument& key, bool for_model);
  static bool names(std::string_view table, const LocalModel& model);

  // Reads the file, if there is one. Throws unless it is TOML.
  UserSettings();

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  // Throws for the first mistake, with its line. A file that a setting names is looked for only if `with_files`.
  void check(bool with_files = false) const;

  // A general `ctx` is an upper bound.
  [[nodiscard]] std::vector<Given> general() const;
  [[nodiscard]] std::vector<Given> of(const LocalModel& model) const;

 private:
  static std::vector<Given> given_by(const Entry& entry);

  std::vector<Entry> entries_;
};

// Gives a verb the general settings that it takes, and that no flag replaces.
void apply_general_settings(const Arguments& arguments);

// The model on this machine that lies there, or else one that goes by its file's name.
LocalModel model_at(const std::filesystem::path& path);

}  // namespace hone
