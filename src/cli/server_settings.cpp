#include "cli/server_settings.h"

#include "cli/server_setup.h"
#include "cli/settings.h"

namespace hone {
namespace {

class SettingsUnderFlags final : public ServerSettings {
  using Scope = Arguments::Scope;

 public:
  explicit SettingsUnderFlags(ModelArguments flags) : flags_(std::move(flags)) {}

  [[nodiscard]] std::vector<Key> keys() const override {
    std::vector<Key> keys;
    for (const Arguments::Argument& argument : UserSettings::keys().all()) {
      if (UserSettings::find_key(argument.key()) != &argument) continue;
      Key& key =
          keys.emplace_back(argument.key(), argument.placeholder, argument.help, argument.scope != Scope::model,
                            argument.scope != Scope::general, argument.values == Arguments::Argument::Count::many);
      for (const Given& given : flags_.declared->typed) {
        if (UserSettings::find_key(given.key) == &argument) key.flagged.push_back(given.value);
      }
    }
    return keys;
  }

  [[nodiscard]] Values values(const std::optional<LocalModel>& model) const override {
    Values values;
    for (const UserSettings settings; const UserSettings::Entry& entry : settings.entries()) {
      if (entry.argument != nullptr && entry.is_for(model)) values[entry.argument->key()] = entry.values;
    }
    return values;
  }

  void save(const Change& change) const override {
    UserSettings::update([&](UserSettings& settings) { settings = changed(std::move(settings), change); });
  }

  [[nodiscard]] HostOptions host(const Change& change) const override {
    ServerSetup setup;
    Arguments arguments;
    setup.declare_settings(arguments);
    for (const Given& given : layered(changed({}, change).general(), flags_.declared->typed)) {
      const Arguments::Argument* argument = arguments.find(given.key);
      if (argument != nullptr && argument->scope != Scope::none && !argument->takes_path()) arguments.apply(given);
    }
    setup.host.engine = setup.model.options;
    return setup.host;
  }

  [[nodiscard]] ModelSetup setup(const LocalModel& model, bool fixed, const Change& change) const override {
    return flags_.for_model(model, /*named=*/fixed, changed({}, change));
  }

 private:
  static UserSettings changed(UserSettings settings, const Change& change) {
    for (const auto& [key, values] : change.values) {
      try {
        settings.set(change.model, key, values);
      } catch (const Error& error) {
        throw InvalidRequest(key, error.what());
      }
    }
    return settings;
  }

  ModelArguments flags_;
};

}  // namespace

std::shared_ptr<const ServerSettings> settings_under(const ModelArguments& flags) {
  return std::make_shared<SettingsUnderFlags>(flags);
}

}  // namespace hone
