#include "connect/agent.h"

namespace hone {
namespace {

constexpr const char* kProvider = "openai-compatible";

std::vector<SettingsFile> settings(const Endpoint& server) {
  const auto setting = [](const char* name) { return KeyPath{"providers", kProvider, "settings", name}; };
  return {{settings_folder("CLINE_DATA_DIR", ".cline/data") / "settings/providers.json",
           {
               {{"version"}, 1},
               {{"lastUsedProvider"}, kProvider, kRoutes},
               {setting("provider"), kProvider},
               {setting("baseUrl"), server.url + "/v1", kRoutes},
               {setting("apiKey"), server.some_key(), kRoutes},
               {setting("model"), server.model, kRoutes},
               {setting("contextWindow"), server.context},
               {{"providers", kProvider, "updatedAt"}, "1970-01-01T00:00:00.000Z"},  // its schema wants a time
           }}};
}

// Its background hub, if one runs, has read the user's own providers; "local" keeps the session out of it.
Launch launch(const Endpoint& server, const std::filesystem::path& scratch) {
  const std::filesystem::path file = scratch / "providers.json";
  return {.variables = {{"CLINE_PROVIDER_SETTINGS_PATH", file.string()},
                        {"CLINE_SESSION_BACKEND_MODE", "local"},
                        {"BUN_CONFIG_HTTP_IDLE_TIMEOUT", std::to_string(kTimeoutSeconds)}},
          .files = {{file, settings(server).front().text()}}};
}

}  // namespace

const Agent kCline{"cline", "Cline", "npm install -g cline", settings, launch};

}  // namespace hone
