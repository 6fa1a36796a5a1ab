#include "server/server.h"

#include <fmt/ranges.h>
#include <algorithm>
#include "base/log.h"
#include "server/request_log.h"

namespace hone {
namespace {

// How closely a route's path matches; 0 for not at all.
size_t closeness(std::string_view pattern, std::string_view path) {
  if (pattern == path) return pattern.size() + 2;
  return pattern.ends_with('*') && path.starts_with(pattern.substr(0, pattern.size() - 1)) ? pattern.size() : 0;
}

struct Match {
  const Route* route = nullptr;           // of the request's path and method
  std::vector<std::string_view> methods;  // that the path takes
};

Match match(const std::vector<Route>& routes, const HttpRequest& request) {
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  Match best;
  size_t closest = 1;
  for (const Route& route : routes) {
    const size_t close = closeness(route.path, request.path);
    if (close < closest) continue;
    if (close > std::exchange(closest, close)) best = {};
    best.methods.emplace_back(route.method);
    if (route.method == method) best.route = &route;
  }
  return best;
}

}  // namespace

Server::Server(ServerOptions options, std::shared_ptr<const ServerSettings> settings)
    : options_(std::move(options)), models_(std::move(settings)), http_(options_.host, options_.port, *this) {
  add_generation_routes(*this);
  add_embedding_routes(*this);
  add_model_routes(*this);
  add_status_routes(*this);
  add_response_routes(*this);
  add_llama_routes(*this);
  if (options_.interface) add_interface_routes(*this);
  if (options_.ollama) add_ollama_routes(*this);
  if (options_.second_port == 0) return;
  try {
    second_.emplace(options_.host, options_.second_port, static_cast<HttpHandler&>(*this));
    logger().info("listening on port {} too", options_.second_port);
  } catch (const Error& error) {
    logger().info("{}", error.what());
  }
}

// People give clients an address that ends in a slash, or in a /v1 that the client adds again.
std::string Server::plain_path(std::string path) const {
  path.erase(std::unique(path.begin(), path.end(), [](char a, char b) { return a == '/' && b == '/'; }), path.end());
  if (path.starts_with(options_.prefix + '/')) path.erase(0, options_.prefix.size());
  if (path.starts_with("/v1/v1/")) path.erase(0, 3);
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

bool Server::is_upload(const HttpRequest& request) const {
  const Route* route = match(routes_, request).route;
  return route != nullptr && route->upload;
}

std::string Server::no_route(const std::string& path) const {
  const bool ollamas = !options_.ollama && path.starts_with("/api/") && !path.starts_with("/api/v");
  return fmt::format(
      "there is no route {}; {}", path,
      ollamas
          ? "for Ollama's, start the server with --ollama"
          : "give an OpenAI client this server's address with /v1 after it, and any other client the address alone");
}

void Server::add(Route route) { routes_.push_back(std::move(route)); }

std::optional<HttpResponse> Server::screen(const HttpRequest& request) {
  const State state = state_;
  const auto [route, methods] = state == State::loading ? Match() : match(routes_, request);
  const Route::Callers callers = route != nullptr          ? route->callers
                                 : state == State::loading ? Route::Callers::anyone
                                                           : Route::Callers::clients;
  if (const std::optional<ApiError> error = options_.access.check(request, callers)) {
    return refuse(request, *error);
  }
  if (request.method == "OPTIONS" && (state == State::loading || !methods.empty())) {
    return with_cors(request, {.status = 204});
  }
  if (state == State::loading) return refuse(request, 503, "the model is still loading");
  if (methods.empty()) return refuse(request, 404, no_route(request.path));
  if (route == nullptr) {
    // Codex falls back from a WebSocket at once only on 426.
    const int status = request.header("upgrade").empty() ? 405 : 426;
    const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
    HttpResponse response = refuse(request, status, fmt::format("{} takes only {}", request.path, allowed));
    response.headers["Allow"] = allowed;
    return response;
  }
  if (state == State::draining && !route->while_draining &&
      (route->method != "GET" || route->path.ends_with("/health"))) {
    return refuse(request, 503, "the server is stopping");
  }
  return std::nullopt;
}

HttpResponse Server::answer(HttpRequest& request) {
  const auto record = std::make_shared<RequestRecord>(request);
  try {
    const Route& route = *match(routes_, request).route;
    const bool has_body = request.method == "POST" ? !route.upload : !request.body.empty();
    const Json body = has_body ? parse_body(std::move(request.body)) : Json();
    HttpResponse response = route.answer({*this, models_, request, Field(body), record});
    if (record->status == 200) record->status = response.status;
    return with_cors(request, std::move(response));
  } catch (const std::exception&) {
    return with_cors(request, record->failed(ApiError::current()).response(request));
  }
}

HttpResponse Server::refuse(const HttpRequest& request, int status, const std::string& message) {
  return refuse(request, ApiError{status, message});
}

HttpResponse Server::refuse(const HttpRequest& request, const ApiError& error) const {
  return with_cors(request, RequestRecord(request).failed(error).response(request));
}

HttpResponse Server::with_cors(const HttpRequest& request, HttpResponse response) const {
  options_.access.add_cors_headers(request, response);
  return response;
}

}  // namespace hone
