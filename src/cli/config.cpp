#include <fmt/ranges.h>

#include <algorithm>

#include "base/files.h"
#include "base/folders.h"
#include "cli/settings.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "text/characters.h"
#include "text/request_json.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

class ConfigVerb final : public Verb {
  using Count = Arguments::Argument::Count;
  using Entry = UserSettings::Entry;

 public:
  void declare(Arguments& arguments) override {
    arguments.choice("ACTION", action_, "Default: list. 'keys' shows what can be set, and 'path' the file",
                     {{"list", &ConfigVerb::list},
                      {"get", &ConfigVerb::get},
                      {"set", &ConfigVerb::set},
                      {"unset", &ConfigVerb::unset},
                      {"keys", &ConfigVerb::keys},
                      {"path", &ConfigVerb::path}});
    arguments.text("KEY", "", key_, "A flag's name, without its dashes");
    arguments.texts("VALUE", "", values_, "Several, for a flag that may be repeated");
    arguments.text("--model", "NAME", model_, "For this model alone: a name from 'hone models', or a path");
    arguments.json(json_);
  }

  int run() override {
    if (action_ != &ConfigVerb::set && !values_.empty()) fail("only 'hone config set' takes a value");
    find_model();
    return (this->*action_)();
  }

 private:
  int list() {
    const UserSettings settings;
    settings.check(/*with_files=*/true);
    Json report{{"general", Json::object()}, {"models", Json::object()}};
    Table rows{{"For", "Setting", "Value"}};
    for (const Entry& entry : settings.entries()) {
      if (!model_.empty() && !entry.model.empty() && !entry.is_for(asked_)) continue;
      const std::string key = entry.argument->key();
      const std::vector<std::string> values = key == "api-key" ? std::vector<std::string>{"..."} : entry.values;
      (entry.model.empty() ? report["general"] : report["models"][entry.model])[key] =
          UserSettings::typed_value(*entry.argument, values);
      rows.push_back({entry.model.empty() ? "all models" : entry.model, key,
                      replaced(fmt::format("{}", fmt::join(values, ", ")), "\n", " ")});
    }
    if (json_) {
      fmt::println("{}", to_text(report, 2));
    } else {
      rows.size() > 1 ? print_table(rows) : fmt::println("Nothing is set in {}", UserSettings::path().string());
    }
    return 0;
  }

  // A model's own setting, or else the general one. The status is 1 if there is neither.
  int get() {
    const Arguments::Argument& argument = known_key();
    const UserSettings settings;
    settings.check();
    const Entry* found = nullptr;
    for (const Entry& entry : settings.entries()) {
      if (entry.argument == &argument && (entry.is_for(asked_) || (entry.model.empty() && found == nullptr)))
        found = &entry;
    }
    if (found == nullptr) return 1;
    fmt::println("{}", json_ ? to_text(UserSettings::typed_value(argument, found->values))
                             : fmt::format("{}", fmt::join(found->values, "\n")));
    return 0;
  }

  int set() {
    const Arguments::Argument& argument = known_key();
    if (const std::string fault = UserSettings::misplaced(argument, !model_.empty()); !fault.empty())
      fail("{}: {}; {} --model", key_, fault, model_.empty() ? "add" : "leave out");
    if (values_.empty() && argument.values == Count::none) values_ = {"true"};
    if (values_.empty() || (values_.size() > 1 && argument.values != Count::many))
      fail("{} needs one value; put quotes around one that has spaces", key_);
    for (std::string& value : values_) {
      std::error_code ignored;
      if (argument.takes_path() || (argument.placeholder == "MODEL" && exists(expand_home(value), ignored)))
        value = absolute(expand_home(value)).string();
      if (argument.takes_path()) UserSettings::check({argument.key(), value, key_});
    }
    UserSettings::update([this](UserSettings& settings) { settings.set(asked_, key_, values_); });
    if (asked_ && asked_->path.empty())
      fmt::print(stderr, "No model here is named {} yet. The setting is for the one that will be.\n",
                 printable(model_));
    return 0;
  }

  // It takes a key that is no setting too, so as to mend a file.
  int unset() {
    UserSettings::update([this](UserSettings& settings) {
      if (!settings.set(asked_, key_, {})) std::ignore = known_key();
    });
    return 0;
  }

  int keys() {  // NOLINT(readability-convert-member-functions-to-static)
    constexpr const char* kScopes[] = {"", "all models", "all, or one", "one model"};
    Table rows{{"Setting", "For", ""}};
    for (const Arguments::Argument& key : UserSettings::keys().all()) {
      if (UserSettings::find_key(key.key()) == &key)
        rows.push_back({key.key(), kScopes[static_cast<int>(key.scope)], key.help});
    }
    print_table(rows);
    return 0;
  }

  int path() {  // NOLINT(readability-convert-member-functions-to-static)
    fmt::println("{}", UserSettings::path().string());
    return 0;
  }

  [[nodiscard]] const Arguments::Argument& known_key() const {
    const Arguments::Argument* key = UserSettings::find_key(key_);
    if (key == nullptr)
      fail("{}; 'hone config keys' lists them", key_.empty() ? "name a setting" : "there is no setting " + key_);
    return *key;
  }

  void find_model() {
    if (model_.empty()) return;
    std::error_code ignored;
    const fs::path typed = expand_home(model_);
    asked_ = exists(typed, ignored) ? model_at(absolute(typed))
                                    : find_local_model(model_).value_or(LocalModel{.name = model_});
  }

  int (ConfigVerb::*action_)() = &ConfigVerb::list;
  std::string key_;
  std::vector<std::string> values_;
  std::string model_;
  bool json_ = false;
  std::optional<LocalModel> asked_;
};

}  // namespace

std::unique_ptr<Verb> make_config() { return std::make_unique<ConfigVerb>(); }

}  // namespace hone
