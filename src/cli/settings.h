#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "library/local_models.h"
#include "text/request_json.h"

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

    // With no model: whether it is a general one.
    [[nodiscard]] bool is_for(const std::optional<LocalModel>& wanted) const;
  };

  static std::filesystem::path path();
  // Every option that can be a setting. They are only to look at.
  static const Arguments& keys();
  // By a flag's name, Hone's or llama-server's, in any letter case, and with _ for -. Null if there is none.
  static const Argument* find_key(std::string_view name);
  // Why the key cannot be set in general, or for one model. Empty if it can.
  static std::string misplaced(const Argument& key, bool for_model);
  // Throws unless the key can take the value.
  static void check(const Given& given);
  // As the file holds them.
  static Json typed_value(const Argument& key, const std::vector<std::string>& values);

  // Reads the file, if there is one. Throws unless it is TOML.
  UserSettings();

  // Reads the file under its lock, and writes what `change` has made of it.
  static void update(const std::function<void(UserSettings&)>& change);
  // For one model, or for all. With no values it removes the key, even one that is no setting. Throws for values that
  // the key cannot take, but a place for models need not exist. Comments and order stay. Returns whether the key was
  // there.
  bool set(const std::optional<LocalModel>& model, const std::string& key, const std::vector<std::string>& values);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  // Throws for the first mistake, with its line. A file that a setting names is looked for only if `with_files`.
  void check(bool with_files = false) const;

  // A general `ctx` is an upper bound.
  [[nodiscard]] std::vector<Given> general() const;
  [[nodiscard]] std::vector<Given> of(const LocalModel& model) const;
  // Where to find models, whatever else is wrong with the file.
  [[nodiscard]] std::vector<Given> places() const;

 private:
  static std::vector<Given> given_by(const Entry& entry);
  void parse(std::string text);

  std::string text_;
  std::vector<Entry> entries_;
};

// Gives a verb the general settings that it takes, and that no flag replaces.
void apply_general_settings(const Arguments& arguments);

// Has this process find models where these flags say, or else where the settings do when it looks.
void find_models_as_told(std::vector<Given> flags);

// The model on this machine that lies there, or else one that goes by its file's name.
LocalModel model_at(const std::filesystem::path& path);

}  // namespace hone
