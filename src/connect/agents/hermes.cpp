#include "base/fail.h"
#include "base/folders.h"
#include "base/variables.h"
#include "connect/agent.h"

namespace hone {
namespace {

std::vector<SettingsFile> settings(const Endpoint& server) {
  return {{settings_folder("HERMES_HOME", program_folder("hermes")) / "config.yaml",
           {
               {{"model", "provider"}, "custom", kRoutes},
               {{"model", "default"}, server.model, kRoutes},
               {{"model", "base_url"}, server.url + "/v1", kRoutes},
               {{"model", "api_key"}, server.some_key(), kRoutes},
               {{"model", "api_mode"}, "chat_completions"},
               {{"model", "context_length"}, server.context},
               {{"model", "supports_vision"}, Literal::raw(server.vision ? "true" : "false")},
               {{"agent", "local_stream_stale_timeout"}, kTimeoutSeconds},
               {{"auxiliary", "compression", "timeout"}, kTimeoutSeconds},
           }}};
}

// Hermes lays a "managed" folder's settings over the user's. It has only one, and an administrator's must stay.
Launch launch(const Endpoint& server, const std::filesystem::path& scratch) {
  const std::string managed = variable("HERMES_MANAGED_DIR").value_or("/etc/hermes");
  if (std::filesystem::is_directory(managed)) {
    fail("launching Hermes would hide the managed settings in {}; use 'hone connect hermes'", managed);
  }
  return {.variables = {{"HERMES_MANAGED_DIR", scratch.string()}},
          .files = {{scratch / "config.yaml", settings(server).front().text()}}};
}

}  // namespace

const Agent kHermes{"hermes", "Hermes", "uv tool install hermes-agent", settings, launch, 64000};

}  // namespace hone
