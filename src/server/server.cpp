#include "server/server.h"

#include <fmt/ranges.h>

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

Server::Server(ServerOptions options, ModelHost::Options models)
    : options_(std::move(options)), models_(std::move(models)), http_(options_.host, options_.port, *this) {
  add_generation_routes(*this);
  add_embedding_routes(*this);
  add_model_routes(*this);
  add_status_routes(*this);
  add_interface_routes(*this);
  if (options_.ollama) add_ollama_routes(*this);
}

void Server::add(Route route) { routes_.push_back(std::move(route)); }

std::optional<HttpResponse> Server::screen(const HttpRequest& request) {
  const State state = state_;
  const auto [route, methods] = state == State::loading ? Match() : match(routes_, request);
  const Route::Callers callers = route != nullptr          ? route->callers
                                 : state == State::loading ? Route::Callers::anyone
                                                           : Route::Callers::clients;
  if (const std::optional<ApiError> error = options_.access.check(request, callers)) {
    return with_cors(request, error->response(request));
  }
  if (request.method == "OPTIONS" && (state == State::loading || !methods.empty())) {
    return with_cors(request, {.status = 204});
  }
  if (state == State::loading) return refuse(request, 503, "the model is still loading");
  if (methods.empty()) return refuse(request, 404, fmt::format("there is no route {}", request.path));
  if (route == nullptr) {
    // Codex falls back from a WebSocket at once only on 426.
    const int status = request.header("upgrade").empty() ? 405 : 426;
    const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
    HttpResponse response = refuse(request, status, fmt::format("{} takes only {}", request.path, allowed));
    response.headers["Allow"] = allowed;
    return response;
  }
  if (state == State::draining && !route->while_draining && (route->method != "GET" || route->path == "/health")) {
    return refuse(request, 503, "the server is stopping");
  }
  return std::nullopt;
}

HttpResponse Server::answer(HttpRequest& request) {
  try {
    const Json body = request.method == "POST" ? parse_body(std::move(request.body)) : Json();
    return with_cors(request, match(routes_, request).route->answer({*this, models_, request, Field(body)}));
  } catch (const std::exception&) {
    return with_cors(request, ApiError::current().response(request));
  }
}

HttpResponse Server::refuse(const HttpRequest& request, int status, const std::string& message) {
  return with_cors(request, ApiError{status, message}.response(request));
}

HttpResponse Server::with_cors(const HttpRequest& request, HttpResponse response) const {
  options_.access.add_cors_headers(request, response);
  return response;
}

}  // namespace hone
