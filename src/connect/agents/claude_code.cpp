#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/variables.h"
#include "connect/agent.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Each sends requests to a cloud, whatever ANTHROPIC_BASE_URL says.
constexpr std::array kProviderSwitches{
    "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",       "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",       "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
};

// The main model, the one behind each alias, and those of side requests and subagents.
constexpr std::array kModelVariables{
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
};

fs::path user_settings() { return settings_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"; }

// A file that cannot be read or parsed sets nothing.
Variables variables_in(const fs::path& file) try {
  Variables found;
  const auto settings = nlohmann::json::parse(read_file(file), nullptr, false, true);
  if (!settings.contains("env")) return found;
  for (const auto& [name, value] : settings["env"].items()) {
    found[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return found;
} catch (const Error&) {
  return {};
}

// "FILE sets NAME", if these files lead Claude Code away from the server. A later file outranks an earlier.
std::optional<std::string> redirection(const std::vector<fs::path>& files, const Endpoint& server) {
  Variables causes;
  for (const fs::path& file : files) {
    for (const auto& [name, value] : variables_in(file)) {
      const bool is_switch = std::ranges::find(kProviderSwitches, name) != kProviderSwitches.end();
      const bool on = !value.empty() && value != "0" && value != "false";
      causes.erase(name);
      if (is_switch ? on : name == "ANTHROPIC_BASE_URL" && value != server.url) {
        causes[name] = fmt::format("{} sets {}", file.string(), name);
      }
    }
  }
  return causes.empty() ? std::nullopt : std::optional(causes.begin()->second);
}

// An administrator's, which outrank even --settings.
std::vector<fs::path> managed_settings() {
  std::vector<fs::path> folders{"/etc/claude-code", "/Library/Application Support/ClaudeCode",
                                "C:/Program Files/ClaudeCode"};
  if (const auto named = variable("CLAUDE_CODE_MANAGED_SETTINGS_PATH")) folders = {*named};
  std::vector<fs::path> files;
  for (const fs::path& folder : folders) {
    files.push_back(folder / "managed-settings.json");
    for (const fs::path& file : list_folder(folder / "managed-settings.d")) {
      if (file.extension() == ".json") files.push_back(file);
    }
  }
  return files;
}

std::optional<std::string> project_override(const Endpoint& server) {
  return redirection({".claude/settings.json", ".claude/settings.local.json"}, server);
}

// An empty value switches off the same variable of the shell's.
Variables variables(const Endpoint& server) {
  Variables all{
      {"ANTHROPIC_API_KEY", ""},  // the user's own would be sent beside the token
      {"ANTHROPIC_AUTH_TOKEN", server.some_key()},
      {"ANTHROPIC_BASE_URL", server.url},
      {"API_TIMEOUT_MS", std::to_string(kTimeoutMilliseconds)},
      {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"},
      {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
      {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(server.context)},
      {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(server.max_output())},
      {"CLAUDE_CODE_SUBAGENT_MODEL_FORCE", "1"},  // also for a subagent that names a model of its own
      {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", std::to_string(kTimeoutMilliseconds)},
  };
  for (const char* name : kModelVariables) all[name] = server.model;
  for (const char* name : kProviderSwitches) all[name] = "";
  all.merge(proxy_exception(server, variables_in(user_settings())));
  return all;
}

bool routes(const std::string& variable) {
  return variable == "ANTHROPIC_BASE_URL" || variable == "ANTHROPIC_AUTH_TOKEN" || variable == "ANTHROPIC_MODEL" ||
         std::ranges::count(kProviderSwitches, variable) > 0;
}

std::vector<SettingsFile> settings(const Endpoint& server) {
  if (const auto cause = redirection(managed_settings(), server)) {
    fail("Claude Code would not use Hone, since {}; ask your administrator to remove that", *cause);
  }
  // Auto mode relies on a safety check that only Anthropic's servers run.
  SettingsFile file{user_settings(), {{{"permissions", "disableAutoMode"}, "disable"}}};
  for (const auto& [name, value] : variables(server)) file.settings.push_back({{"env", name}, value, routes(name)});
  return {file};
}

// As a file too, because the user's and the project's settings would outrank the environment.
Launch launch(const Endpoint& server, const fs::path& scratch) {
  const fs::path file = scratch / "settings.json";
  Launch launch{{"--settings", file.string()}, variables(server), {{file, settings(server).front().text()}}};
  launch.variables["ANTHROPIC_UNIX_SOCKET"] = "";  // which no settings file can change
  return launch;
}

}  // namespace

const Agent kClaudeCode{"claude", "Claude Code",   "npm install -g @anthropic-ai/claude-code", settings, launch,
                        0,        project_override};

}  // namespace hone
