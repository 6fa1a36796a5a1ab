#include "cli/server_arguments.h"

#include <algorithm>
#include <thread>

#include "library/http.h"
#include "server/api_error.h"
#include "server/json.h"
#include "text/characters.h"

namespace hone {
namespace {

constexpr int kOllamaPort = 11434;

const std::string& checked_key(const std::string& key) {
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }))
    fail("expected printable ASCII without spaces");
  return key;
}

// Empty unless the body is an error of Hone's.
std::string error_part(const HttpResponse& response, const char* key) {
  const Json error = parse_object(response.body).value_or(Json::object()).value("error", Json());
  return error.contains(key) && error[key].is_string() ? error[key].get<std::string>() : "";
}

Json model_list(const ServerArguments& server) {
  Json list = parse_object(server.call("GET", "/v1/models")).value_or(Json::object());
  if (list.value("owned_by", Json()) != "hone")
    fail("the server at {} is not Hone; choose another --port", server.url());
  return list;
}

bool can(const Json& model, std::string_view what) {
  return std::ranges::count(model.value("capabilities", std::vector<std::string>{"completion"}), what) > 0;
}

Endpoint endpoint_of(const ServerArguments& server, const Json& model) {
  return {server.url(), server.options.access.api_key, model.at("id"), model.at("context_length"),
          can(model, "vision")};
}

}  // namespace

void ServerArguments::declare(Arguments& arguments) {
  arguments.scope = Arguments::Scope::general;
  arguments.text("--host", "ADDRESS", options.host, fmt::format("The server's address. Default: {}", options.host));
  arguments.value("--port", "N", fmt::format("The server's port. Default: {}", options.port),
                  [this](const std::string& text) {
                    options.port = parse_number(text, 0, 65535);
                    port_chosen = true;
                  });
  arguments.value("--api-key", "KEY", "The key that every request must carry",
                  [this](const std::string& key) { options.access.api_key = checked_key(key); });
  arguments.flag("--ollama",
                 fmt::format("The server speaks Ollama's protocol too; the port's default is then {}", kOllamaPort),
                 [this] {
                   options.ollama = true;
                   if (!port_chosen) options.port = kOllamaPort;
                 });
  arguments.scope = Arguments::Scope::none;
  arguments
      .value("--other-api-key", "KEY", "",
             [this](const std::string& key) { options.access.other_keys.push_back(checked_key(key)); })
      .hidden = true;
}

void ServerArguments::find_server() {
  if (port_chosen || http_call(reachable(options.host), options.port, {.method = "GET", .path = "/health"})) return;
  const auto other = http_call(reachable(options.host), kOllamaPort, {.method = "GET", .path = "/health"});
  if (other && other->status != 404) options.port = kOllamaPort;  // Ollama itself has no such route
}

std::optional<std::string> ServerArguments::try_call(const std::string& method, const std::string& path,
                                                     const std::string& body) const {
  HttpRequest request{.method = method, .path = path, .headers = {{"accept", "text/html, */*"}}, .body = body};
  if (!options.access.api_key.empty()) request.headers["authorization"] = "Bearer " + options.access.api_key;
  std::optional<HttpResponse> response = http_call(reachable(options.host), options.port, request);
  for (bool told = false; response && response->status == 503; told = true) {
    if (error_part(*response, "code") == kModelFailed) return std::move(response->body);  // from /health: it does run
    if (!told) fmt::print(stderr, "Waiting for the server at {} to load its model.\n", url());
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    response = http_call(reachable(options.host), options.port, request);
  }
  if (!response) return std::nullopt;
  if (response->status == 401) fail("the server at {} wants its key; pass it with --api-key", url());
  if (error_part(*response, "param") == "model") fail("{}", printable(error_part(*response, "message")));
  if (response->status != 200) {
    fail("{}{} answers {}; if another program has that port, choose another --port", url(), path, response->status);
  }
  return std::move(response->body);
}

std::string ServerArguments::call(const std::string& method, const std::string& path, const std::string& body) const {
  std::optional<std::string> answer = try_call(method, path, body);
  if (!answer) fail("no server answers at {}; start one with 'hone serve', or pass its --host and --port", url());
  return std::move(*answer);
}

std::vector<Endpoint> ServerArguments::models() const {
  const Json list = model_list(*this);
  std::vector<Endpoint> models;
  for (const Json& model : list.at("data")) {
    if (can(model, "completion")) models.push_back(endpoint_of(*this, model));
  }
  return models;
}

Endpoint ServerArguments::endpoint(const std::string& model) const {
  const Json list = model_list(*this);
  if (list.at("data").empty()) fail("the server at {} has no model yet; download one with 'hone pull'", url());
  const bool first = model.empty() || list.value("answers_any_name", false);
  const Json chosen = first ? list["data"].front() : Json::parse(call("GET", "/v1/models/" + encode_url(model)));
  if (!can(chosen, "completion"))
    fail("{} does not write text, so no agent can use it", printable(chosen.value("id", "")));
  return endpoint_of(*this, chosen);
}

void declare_agent(Arguments& arguments, const Agent*& target) {
  std::vector<std::pair<std::string, const Agent*>> choices;
  for (const Agent* agent : agents()) choices.emplace_back(agent->name, agent);
  arguments.choice("AGENT", target, "The coding agent", std::move(choices)).required = true;
}

}  // namespace hone
