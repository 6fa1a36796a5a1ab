#include <fmt/ranges.h>

#include "connect/agent.h"

namespace hone {
namespace {

KeyPath provider(const char* name) { return {"model_providers", "hone", name}; }

std::vector<Setting> all_but_the_key(const Endpoint& server) {
  return {
      {{"model"}, server.model, kRoutes},
      {{"model_provider"}, "hone", kRoutes},
      {{"model_context_window"}, server.context},
      {provider("name"), "Hone"},
      {provider("base_url"), server.url + "/v1", kRoutes},
      {provider("wire_api"), "responses"},
      {provider("stream_idle_timeout_ms"), kTimeoutMilliseconds},
  };
}

std::vector<SettingsFile> settings(const Endpoint& server) {
  SettingsFile file{settings_folder("CODEX_HOME", ".codex") / "config.toml", all_but_the_key(server)};
  if (!server.api_key.empty())
    file.settings.push_back({provider("experimental_bearer_token"), server.api_key, kRoutes});
  return {file};
}

Launch launch(const Endpoint& server, const std::filesystem::path& /*scratch*/) {
  Launch launch{.variables = {{"HONE_API_KEY", server.some_key()}}};
  std::vector<Setting> overrides = all_but_the_key(server);
  overrides.push_back({provider("env_key"), "HONE_API_KEY"});
  for (const Setting& setting : overrides) {
    launch.arguments.emplace_back("-c");
    launch.arguments.push_back(fmt::format("{}={}", fmt::join(setting.key, "."), setting.value.json));
  }
  return launch;
}

}  // namespace

const Agent kCodex{"codex", "Codex", "npm install -g @openai/codex", settings, launch};

}  // namespace hone
