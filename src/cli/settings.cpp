#include "cli/settings.h"

#include <algorithm>

#include "base/files.h"
#include "base/folders.h"
#include "base/numbers.h"
#include "cli/llama_flags.h"
#include "cli/server_setup.h"
#include "format/names.h"
#include "text/characters.h"
#include "text/glue.h"
#include "text/request_json.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Scope = Arguments::Scope;

constexpr size_t kMaxSettingsBytes = 256 * kKiB;

Json read_outline(const fs::path& path) try {
  const File file(path);
  if (file.size() > kMaxSettingsBytes) fail("it is past the limit of {} KiB", kMaxSettingsBytes / kKiB);
  const std::string text = plain_text(file.read(0, file.size()));
  std::string outline;
  glue::call("it is not TOML", glue::hone_settings_outline, glue::slice(text), glue::sink(outline));
  return parse_json(outline);
} catch (const Error& error) {
  fail("{}: {}", path.string(), error.what());
}

Json without_lines(const Json& value) {
  if (value.is_array()) return to_array(value, without_lines);
  if (!value.is_object()) return value;
  Json plain = Json::object();
  for (const auto& [key, member] : value.items()) plain[key] = without_lines(member["value"]);
  return plain;
}

UserSettings::Entry read_entry(const std::string& model, const std::string& key, const Json& member) {
  UserSettings::Entry entry{model, key, UserSettings::find_key(key), {}, member["line"]};
  const Json& value = member["value"];
  if (entry.argument == nullptr) {
    entry.fault = value.is_object() ? R"(a model's settings belong under [models."NAME"], with the quotes)"
                                    : "there is no such setting; 'hone config keys' lists them";
    return entry;
  }
  entry.fault = UserSettings::misplaced(*entry.argument, !model.empty());
  if (value.is_array() && entry.argument->values != UserSettings::Argument::Count::many)
    entry.fault = "expected one value";
  for (const Json& one : value.is_array() ? value : Json::array({value})) {
    if (one.is_null()) entry.fault = "expected text, a number, true or false";
    entry.values.push_back(one.is_string() ? one.get<std::string>() : to_text(without_lines(one)));
  }
  return entry;
}

}  // namespace

fs::path UserSettings::path() { return data_folder() / "settings.toml"; }

const Arguments& UserSettings::keys() {
  static ServerSetup scratch;
  static const Arguments arguments = [] {
    Arguments all;
    scratch.model.declare_options(all);
    scratch.address.declare(all);
    scratch.declare(all);
    return all;
  }();
  return arguments;
}

const UserSettings::Argument* UserSettings::find_key(std::string_view name) {
  const std::string plain = replaced(lower_case(trim_start(trim(name), "-")), "_", "-");
  const std::string own = keys().find(plain) != nullptr ? plain : own_name_of_llama_flag(plain);
  const Argument* key = keys().find(own == "max-ctx" ? "ctx" : own);
  return key != nullptr && key->scope != Scope::none && !key->hidden ? key : nullptr;
}

std::string UserSettings::misplaced(const Argument& key, bool for_model) {
  if (for_model && key.scope == Scope::general) return "it is for all models, and cannot be set for one";
  return !for_model && key.scope == Scope::model ? "it belongs to one model, and cannot be set for all" : "";
}

bool UserSettings::names(std::string_view table, const LocalModel& model) {
  std::error_code ignored;
  const fs::path file = expand_home(table);
  return model.answers_to(table) || (file.is_absolute() && equivalent(file, model.path, ignored));
}

UserSettings::UserSettings() {
  if (std::error_code ignored; !exists(path(), ignored)) return;
  for (const Json outline = read_outline(path()); const auto& [key, member] : outline.items()) {
    if (lower_case(key) != "models" || !member["value"].is_object()) {
      entries_.push_back(read_entry("", key, member));
      continue;
    }
    for (const auto& [model, table] : member["value"].items()) {
      if (!table["value"].is_object() || model.empty()) {
        entries_.push_back({.spelling = model, .line = table["line"], .fault = R"(expected a table, [models."NAME"])"});
        continue;
      }
      for (const auto& [own, setting] : table["value"].items()) entries_.push_back(read_entry(model, own, setting));
    }
  }
}

// A relative path starts from the file's own folder.
std::vector<Given> UserSettings::given_by(const Entry& entry) {
  const std::string origin = fmt::format("{}, line {}: {}", path().string(), entry.line, entry.spelling);
  if (!entry.fault.empty()) fail("{}: {}", origin, entry.fault);
  std::vector<Given> all;
  all.reserve(entry.values.size());
  for (const std::string& value : entry.values)
    all.push_back({entry.argument->key(),
                   entry.argument->takes_path() ? (path().parent_path() / expand_home(value)).string() : value,
                   origin});
  return all;
}

void UserSettings::check(bool with_files) const {
  for (const Entry& entry : entries_) {
    for (const Given& given : given_by(entry)) {
      if (with_files || !entry.argument->takes_path()) keys().apply(given);
    }
  }
}

std::vector<Given> UserSettings::general() const {
  std::vector<Given> all;
  for (const Entry& entry : entries_) {
    if (entry.model.empty()) all = layered(std::move(all), given_by(entry));
  }
  for (Given& given : all) {
    if (given.key == "ctx") given.key = "max-ctx";
  }
  return all;
}

std::vector<Given> UserSettings::of(const LocalModel& model) const {
  std::vector<Given> all;
  for (const Entry& entry : entries_) {
    if (!entry.model.empty() && names(entry.model, model)) all = layered(std::move(all), given_by(entry));
  }
  return all;
}

void apply_general_settings(const Arguments& arguments) {
  const auto lasts = [](const Arguments::Argument& argument) { return argument.scope != Scope::none; };
  if (std::ranges::none_of(arguments.all(), lasts)) return;
  const UserSettings settings;
  settings.check();
  for (const Given& given : settings.general()) {
    const Arguments::Argument* argument = arguments.find(given.key);
    const bool replaced = std::ranges::count(arguments.typed, given.key, &Given::key) > 0;
    if (argument != nullptr && lasts(*argument) && !replaced) arguments.apply(given);
  }
}

LocalModel model_at(const fs::path& path) {
  std::error_code ignored;
  const fs::path plain = weakly_canonical(path, ignored);
  for (LocalModel& model : all_local_models()) {
    if (model.path == path || (equivalent(model.path, path, ignored) && model.path.filename() == path.filename()))
      return std::move(model);
  }
  const std::string file = (path.has_filename() ? path : plain).filename().string();
  return {.name = file, .path = path, .aliases = {GgufName::parse(file).stem}};
}

}  // namespace hone
