#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

using KeyPath = std::vector<std::string>;  // from the outermost table in
using Variables = std::map<std::string, std::string>;

// A running server, as an agent must be told of it.
struct Endpoint {
  std::string url;  // with no path
  std::string api_key;
  std::string model;
  int context = 0;
  bool vision = false;

  // Most agents insist on a key, though the server asks for none.
  [[nodiscard]] std::string some_key() const { return api_key.empty() ? "hone" : api_key; }
  // In JSON.
  [[nodiscard]] std::string input_modalities() const { return vision ? R"(["text", "image"])" : R"(["text"])"; }
  // Agents subtract this from the context, so it must leave most of it.
  [[nodiscard]] int max_output() const { return std::min(32000, context / 4); }
};

// How long an agent should wait for a reply: reading a long prompt on a CPU takes many minutes.
constexpr int kTimeoutSeconds = 3600;
constexpr int kTimeoutMilliseconds = 1000 * kTimeoutSeconds;

// A value in JSON's spelling, which for strings, integers and Booleans is TOML's and YAML's too.
struct Literal {
  Literal(const std::string& text);  // NOLINT(google-explicit-constructor): settings read best as plain lists
  Literal(const char* text) : Literal(std::string(text)) {}  // NOLINT(google-explicit-constructor)
  Literal(int number) : json(std::to_string(number)) {}      // NOLINT(google-explicit-constructor)
  static Literal raw(std::string json);

  std::string json;
};

struct Setting {
  KeyPath key;
  Literal value;
  bool routes = false;  // it decides where requests go, or whether they are let in
};

constexpr bool kRoutes = true;

struct SettingsFile {
  std::filesystem::path path;
  std::vector<Setting> settings;

  // A file of this kind that holds these settings alone.
  [[nodiscard]] std::string text() const;
};

// How to run an agent once against a server, with its own settings untouched.
struct Launch {
  std::vector<std::string> arguments;  // before the user's
  Variables variables;
  std::map<std::filesystem::path, std::string> files;  // to write first
};

struct Agent {
  std::string_view name;  // of its program too
  std::string_view title;
  std::string_view install;  // a command
  std::vector<SettingsFile> (*settings)(const Endpoint& server);
  Launch (*launch)(const Endpoint& server, const std::filesystem::path& scratch);
  int least_context = 0;
  // What in the current folder's own settings outranks those that `connect` writes, if anything.
  std::optional<std::string> (*project_override)(const Endpoint& server) = nullptr;

  // Throws if the agent would refuse this server.
  void check(const Endpoint& server) const;
};

extern const Agent kClaudeCode;
extern const Agent kCline;
extern const Agent kCodex;
extern const Agent kHermes;
extern const Agent kOpenCode;
extern const Agent kPi;

std::span<const Agent* const> agents();

// Where a proxy is set, what keeps an agent's requests to the server out of it. `own` outranks the environment.
Variables proxy_exception(const Endpoint& server, const Variables& own = {});

// The folder that an environment variable names, or else this one, which is in the user's home if it is relative.
std::filesystem::path settings_folder(const char* variable_name, const std::filesystem::path& in_home);

}  // namespace hone
