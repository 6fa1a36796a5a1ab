#include <fmt/core.h>

#include "connect/agent.h"

namespace hone {
namespace {

std::vector<Setting> provider(const Endpoint& server) {
  const std::string models =
      fmt::format(R"([{{"id": {0}, "name": {0}, "reasoning": true, "input": {3}, "contextWindow": {1}, )"
                  R"("maxTokens": {2}, "cost": {{"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}}}}])",
                  Literal(server.model).json, server.context, server.max_output(), server.input_modalities());
  return {
      {{"providers", "hone", "baseUrl"}, server.url + "/v1", kRoutes},
      {{"providers", "hone", "api"}, "openai-completions"},
      {{"providers", "hone", "apiKey"}, server.some_key(), kRoutes},
      {{"providers", "hone", "models"}, Literal::raw(models)},
  };
}

std::vector<SettingsFile> settings(const Endpoint& server) {
  const std::filesystem::path folder = settings_folder("PI_CODING_AGENT_DIR", ".pi/agent");
  return {{folder / "models.json", provider(server)},
          {folder / "settings.json",
           {
               {{"defaultProvider"}, "hone", kRoutes},
               {{"defaultModel"}, server.model, kRoutes},
               {{"httpIdleTimeoutMs"}, kTimeoutMilliseconds},
           }}};
}

// An extension is the one way to give Pi a provider for a single run.
Launch launch(const Endpoint& server, const std::filesystem::path& scratch) {
  const std::filesystem::path file = scratch / "hone.js";
  const std::string source =
      fmt::format("const models = {};\nexport default (pi) => pi.registerProvider('hone', models.providers.hone);\n",
                  SettingsFile{"models.json", provider(server)}.text());
  return {.arguments = {"--extension", file.string(), "--provider", "hone", "--model", server.model},
          .files = {{file, source}}};
}

}  // namespace

const Agent kPi{"pi", "Pi", "npm install -g @earendil-works/pi-coding-agent", settings, launch};

}  // namespace hone
