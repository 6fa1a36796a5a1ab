#include "connect/agent.h"

namespace hone {
namespace {

std::vector<SettingsFile> settings(const Endpoint& server) {
  const std::filesystem::path folder = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode";
  const auto option = [](const char* name) { return KeyPath{"provider", "hone", "options", name}; };
  const auto of_model = [&](const char* group, const char* name) {
    return KeyPath{"provider", "hone", "models", server.model, group, name};
  };
  return {{folder / (std::filesystem::exists(folder / "opencode.jsonc") ? "opencode.jsonc" : "opencode.json"),
           {
               {{"model"}, "hone/" + server.model, kRoutes},
               {{"small_model"}, "hone/" + server.model},
               {{"provider", "hone", "name"}, "Hone"},
               {{"provider", "hone", "npm"}, "@ai-sdk/openai-compatible"},
               {option("baseURL"), server.url + "/v1", kRoutes},
               {option("apiKey"), server.some_key(), kRoutes},
               {option("headerTimeout"), kTimeoutMilliseconds},
               {option("chunkTimeout"), kTimeoutMilliseconds},
               {of_model("limit", "context"), server.context},
               {of_model("limit", "output"), server.max_output()},
               {of_model("modalities", "input"), Literal::raw(server.input_modalities())},
               {of_model("modalities", "output"), Literal::raw(R"(["text"])")},
           }}};
}

Launch launch(const Endpoint& server, const std::filesystem::path& /*scratch*/) {
  return {.variables = {{"OPENCODE_CONFIG_CONTENT", settings(server).front().text()}}};
}

}  // namespace

const Agent kOpenCode{"opencode", "OpenCode", "npm install -g opencode-ai", settings, launch};

}  // namespace hone
